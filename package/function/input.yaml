# Describes the function's input for editors and `crossplane beta validate`. Crossplane never installs it.
# A test in function/src/input.rs keeps it in step with the code.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resources.connectionsecret.fn.crossplane.io
spec:
  group: connectionsecret.fn.crossplane.io
  names: {kind: Resources, listKind: ResourcesList, plural: resources, singular: resources, categories: [crossplane]}
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Patches composed resources with values from Secrets.
        type: object
        required: [resources]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          mayBeAbsent:
            description: Composed resources that earlier steps sometimes leave out. Any other unknown name is fatal.
            type: array
            items: {type: string}
          resources:
            type: array
            items:
              type: object
              required: [name, patches]
              properties:
                name:
                  description: The resource to patch, by the name that an earlier step gave it.
                  type: string
                patches:
                  type: array
                  items:
                    type: object
                    required: [toFieldPath]
                    properties:
                      type:
                        type: string
                        enum: [FromConnectionSecretKey, FromSecretKey, CombineFromSecretKeys]
                        default: FromConnectionSecretKey
                      fromResource: &fromResource
                        description: The composed resource whose connection Secret is read.
                        type: string
                      fromConnectionSecretKey: &fromConnectionSecretKey
                        description: The key in that connection Secret.
                        type: string
                      fromSecretRef: &fromSecretRef
                        description: A Secret in the namespace of the composite or its claim.
                        type: object
                        properties:
                          name: {type: string}
                          nameFromFieldPath:
                            description: The field of the composite that holds the Secret's name.
                            type: string
                          namespace:
                            description: Only for a cluster-scoped composite with no claim.
                            type: string
                      fromSecretKey: &fromSecretKey
                        description: The key in that Secret.
                        type: string
                      toFieldPath:
                        description: Where to write. A Secret's data and stringData are encoded for you.
                        type: string
                      policy:
                        type: object
                        properties:
                          fromFieldPath:
                            description: Required waits for a missing source, and keeps the composite not ready.
                            type: string
                            enum: [Optional, Required]
                            default: Optional
                          allowNonSecretTarget:
                            description: Permits a target other than a Secret's data or stringData.
                            type: boolean
                      transforms: &transforms
                        description: Applied in order, to the decoded value.
                        type: array
                        items:
                          type: object
                          required: [type, string]
                          properties:
                            type: {type: string, enum: [string]}
                            string:
                              type: object
                              properties:
                                type:
                                  type: string
                                  enum: [Format, Convert, TrimPrefix, TrimSuffix, Regexp, Replace]
                                  default: Format
                                fmt: {type: string}
                                convert:
                                  type: string
                                  enum: [ToUpper, ToLower, ToBase64, FromBase64, ToJson, ToSha1, ToSha256,
                                    ToSha512, ToAdler32, ToUrlEncoded]
                                trim: {type: string}
                                regexp:
                                  type: object
                                  required: [match]
                                  properties:
                                    match: {type: string}
                                    group: {type: integer, minimum: 0}
                                replace:
                                  type: object
                                  required: [search, replace]
                                  properties:
                                    search: {type: string, minLength: 1}
                                    replace: {type: string}
                      combine:
                        description: Joins several values into one string.
                        type: object
                        required: [variables, string]
                        properties:
                          strategy: {type: string, enum: [string]}
                          string:
                            type: object
                            required: [fmt]
                            properties:
                              fmt:
                                description: A Go format with a %s for each variable.
                                type: string
                          variables:
                            type: array
                            minItems: 1
                            items:
                              type: object
                              properties:
                                fromResource: *fromResource
                                fromConnectionSecretKey: *fromConnectionSecretKey
                                fromSecretRef: *fromSecretRef
                                fromSecretKey: *fromSecretKey
                                transforms: *transforms
