//! One run of the function: a request in, a response out, and no I/O.

#[cfg(test)]
mod tests;

use std::time::Duration;

use function_sdk_rust::proto::v1::{Ready, RunFunctionRequest, RunFunctionResponse};
use function_sdk_rust::{request, resource, response};
use serde_json::Value;

use crate::patch::{Patch, Patches, at};
use crate::source::{Reading, Sources};
use crate::target::Target;

/// Crossplane doesn't watch the Secrets that we read. It runs us again when a response expires.
const TTL: Duration = Duration::from_secs(60);
const TTL_WHILE_WAITING: Duration = Duration::from_secs(10);

pub fn run(request: &RunFunctionRequest) -> RunFunctionResponse {
    let response = try_run(request).unwrap_or_else(|message| {
        let mut untouched = response::to(request, TTL);
        response::fatal(&mut untouched, message);
        untouched
    });
    tracing::debug!(
        tag = request.meta.as_ref().map(|meta| meta.tag.as_str()),
        results = ?response.results.iter().map(|result| &result.message).collect::<Vec<_>>(),
        "ran the function"
    );
    response
}

/// A patch with its target found and its sources read.
struct Step<'a> {
    patch: &'a Patch,
    target: Target,
    value: Reading,
}

fn try_run(request: &RunFunctionRequest) -> Result<RunFunctionResponse, String> {
    let input = request.input.as_ref().ok_or("this step has no input; give it one of kind Resources")?;
    let Patches { patches, may_be_absent } = Patches::parse(&resource::struct_to_json(input))?;

    let mut sources = Sources::new(request, &may_be_absent);
    let mut steps = Vec::new();
    for patch in &patches {
        match request.desired.as_ref().and_then(|state| state.resources.get(&patch.resource)) {
            Some(desired) => {
                let desired = resource::get(Some(desired)).unwrap_or_default();
                steps.push(Step::prepare(patch, &desired, &mut sources).map_err(at(&patch.label))?);
            }
            None if may_be_absent.contains(&patch.resource) => {}
            None => {
                return Err(format!(
                    "{}: no earlier step composes a resource of that name; check its spelling and the order of \
                     the steps, or list it in mayBeAbsent",
                    patch.label
                ));
            }
        }
    }

    let waiting: Vec<_> = steps.iter().filter_map(|step| Some((step.patch, step.awaited()?))).collect();
    let mut response = response::to(request, if waiting.is_empty() { TTL } else { TTL_WHILE_WAITING });
    sources.require_secrets(&mut response);

    // Kept values go first, so that a stale one never covers what another patch has for the same field.
    let (found, missing): (Vec<_>, Vec<_>) =
        steps.iter().partition(|step| matches!(step.value, Reading::Found(_)));
    for step in missing.into_iter().chain(found) {
        step.apply(request, &mut response).map_err(at(&step.patch.label))?;
    }
    for (patch, reason) in waiting {
        hold_back(patch, reason, request, &mut response);
    }
    // An optional source may be missing for now. One that can never be read is a mistake.
    for step in steps.iter().filter(|step| !step.patch.required) {
        if let Reading::Unsupported(reason) = &step.value {
            let warning =
                response::warning(&mut response, format!("{}: skipped, because {reason}", step.patch.label));
            warning.reason = Some("SecretNotFetched".to_owned());
        }
    }
    Ok(response)
}

impl<'a> Step<'a> {
    fn prepare(patch: &'a Patch, desired: &Value, sources: &mut Sources) -> Result<Self, String> {
        let target = Target::find(&patch.to, desired, patch.allow_non_secret_target)
            .map_err(at(format!("toFieldPath {}", patch.to)))?;
        let (mut values, mut reasons) = (Vec::new(), Vec::new());
        let mut is_unsupported = false;
        // Every source is read, even after one is missing, so that all Secrets are asked for at once.
        for variable in &patch.variables {
            match sources.read(&variable.source).map_err(|error| error.to_string())? {
                Reading::Found(value) => values.push(value),
                Reading::Missing(reason) => reasons.push(reason),
                Reading::Unsupported(reason) => {
                    is_unsupported = true;
                    reasons.push(reason);
                }
            }
        }
        reasons.dedup();
        let value = if reasons.is_empty() {
            Reading::Found(patch.compute(values)?)
        } else if is_unsupported {
            Reading::Unsupported(reasons.join("; "))
        } else {
            Reading::Missing(reasons.join("; "))
        };
        Ok(Self { patch, target, value })
    }

    /// Why a required source is missing, if one is.
    fn awaited(&self) -> Option<&str> {
        match &self.value {
            Reading::Missing(reason) | Reading::Unsupported(reason) if self.patch.required => Some(reason),
            _ => None,
        }
    }

    fn apply(&self, request: &RunFunctionRequest, response: &mut RunFunctionResponse) -> Result<(), String> {
        let name = &self.patch.resource;
        let desired = response::desired_composed(response, name);
        let mut body: Value = resource::get(Some(&*desired)).unwrap_or_default();
        match &self.value {
            Reading::Found(value) => self.target.write(&mut body, value),
            Reading::Missing(_) | Reading::Unsupported(_) => {
                let observed = resource::get(request::observed_composed(request, name)).unwrap_or_default();
                self.target.keep(&mut body, &observed)
            }
        }
        .map_err(at(format!("toFieldPath {}", self.patch.to)))?;
        desired.resource = body.as_object().map(resource::json_to_struct);
        Ok(())
    }
}

fn hold_back(patch: &Patch, reason: &str, request: &RunFunctionRequest, response: &mut RunFunctionResponse) {
    // Crossplane deletes a resource that exists and is no longer desired.
    let outcome = if request::observed_composed(request, &patch.resource).is_some() {
        "keeping what the resource holds"
    } else {
        response.desired.get_or_insert_default().resources.remove(&patch.resource);
        "not creating the resource yet"
    };
    resource::set_ready(response::desired_composite(response), Ready::False);
    let warning = response::warning(response, format!("{}: {outcome}, because {reason}", patch.label));
    warning.reason = Some("WaitingForSecret".to_owned());
}
