# All that a Vault store needs, here for the mount "secret" and the scopes "team-*".
#
#   vault policy write sakey vault-policy.hcl

path "secret/data/team-*" {
  capabilities = ["create", "read", "update"]
}

# Labels, and removing a secret along with its history.
path "secret/metadata/team-*" {
  capabilities = ["create", "read", "update", "delete"]
}

# Destroying the versions that held an earlier key.
path "secret/destroy/team-*" {
  capabilities = ["update"]
}
