//! Google's resource names. A project has an ID and a number, and either may stand in a name.

use crate::certificate::sha1_hex;

/// The number of the project with this ID, the same in every run. A number is returned as it is.
pub fn project_number(project: &str) -> String {
    if project.bytes().all(|byte| byte.is_ascii_digit()) {
        return project.to_owned();
    }
    let hash = u64::from_str_radix(&sha1_hex(project.as_bytes())[..12], 16).expect("a hash is hexadecimal");
    (100_000_000_000 + hash % 900_000_000_000).to_string()
}

/// The principal that STS makes of a subject, for [`Emulator::grant`](crate::Emulator::grant).
pub fn federated_principal(provider: &str, subject: &str) -> String {
    format!("principal://iam.googleapis.com/{}/subject/{subject}", pool_of(&canonical(provider)))
}

/// One spelling for each email, project, pool and provider.
pub(crate) fn canonical(name: &str) -> String {
    if name.contains('@') {
        return name.to_lowercase();
    }
    let name = name.strip_prefix("projects/").unwrap_or(name);
    match name.split_once('/') {
        Some((project, rest)) => format!("projects/{}/{rest}", project_number(project)),
        None => format!("projects/{}", project_number(name)),
    }
}

pub(crate) fn pool_of(provider: &str) -> &str {
    provider.split_once("/providers/").map_or(provider, |(pool, _)| pool)
}

/// The project that an email, a resource name or a federated principal belongs to.
pub(crate) fn project_of(name: &str) -> String {
    if let Some((_, rest)) = name.split_once("projects/") {
        return rest.split('/').next().unwrap_or(rest).to_owned();
    }
    let name = name.to_lowercase();
    match name.split_once('@') {
        Some((local, "appspot.gserviceaccount.com")) => local,
        Some((local, "developer.gserviceaccount.com")) => local.trim_end_matches("-compute"),
        Some((_, domain)) => domain.split('.').next().unwrap_or(domain),
        None => &name,
    }
    .to_owned()
}
