//! Text to objects, within limits. No error quotes the text, which may hold a Secret.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, NonFiniteFloatPolicy, Options, Spanned};

use super::{MAX_FILE_MIB, Manifest, Origin};

const MAX_DEPTH: usize = 64;
const MAX_ALIASES: usize = 10_000;
/// What all of a file's aliases may expand to.
const MAX_ALIASED_VALUES: usize = 100_000;
const MAX_VALUES: usize = 5_000_000;

pub fn objects(file: &str, text: &str) -> Result<Vec<Manifest>, String> {
    // Files that were joined with `cat` each keep their byte-order mark.
    let text = text.replace("\n\u{FEFF}", "\n");
    let documents = match json_documents(&text) {
        Some(documents) if documents.iter().any(|(_, value)| depth(value) > MAX_DEPTH) => Err(too_deep()),
        Some(documents) => Ok(documents),
        None => yaml_documents(&text),
    };
    let mut manifests = Vec::new();
    for (index, (line, value)) in documents?.into_iter().enumerate() {
        unwrap_lists(
            value,
            Origin { file: file.into(), document: index + 1, line, item: None },
            &mut manifests,
        );
    }
    Ok(manifests)
}

/// JSON objects may follow one another with no `---`, as `jq` prints them, which YAML does not allow.
fn json_documents(text: &str) -> Option<Vec<(u64, Value)>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        let Some(value) = stream.next() else { return Some(documents) };
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        documents.push((line, value.ok()?));
    }
}

fn yaml_documents(text: &str) -> Result<Vec<(u64, Value)>, String> {
    let documents: Vec<Spanned<Value>> = serde_saphyr::from_str_multiple_with_options(text, options())
        .map_err(|error| {
            let pasted = text.lines().position(|line| line.contains('\u{A0}'));
            let hint = pasted.map(|index| format!(" (line {} has a no-break space: retype it)", index + 1));
            explain(&error) + &hint.unwrap_or_default()
        })?;
    Ok(documents.into_iter().map(|document| (document.referenced.line(), document.value)).collect())
}

fn options() -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_aliases: MAX_ALIASES,
            max_anchors: MAX_ALIASES,
            max_merge_keys: MAX_VALUES,
            max_nodes: MAX_VALUES,
            max_documents: MAX_VALUES,
            max_events: 4 * MAX_VALUES,
            max_total_scalar_bytes: (MAX_FILE_MIB as usize) << 20,
            // One anchor that every resource uses is the usual case.
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
    }
}

fn explain(error: &Error) -> String {
    let line = error.location().map(|at| format!("line {}: ", at.line())).unwrap_or_default();
    let why = match error {
        Error::AliasError { error, .. } => return explain(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        Error::Budget { breach: BudgetBreach::Aliases { .. } | BudgetBreach::Anchors { .. }, .. } => {
            format!("it has more than the limit of {MAX_ALIASES} aliases or anchors: split the file")
        }
        Error::AliasReplayLimitExceeded { .. }
        | Error::Budget { breach: BudgetBreach::RecordedAnchorEvents { .. }, .. } => {
            format!("its aliases expand past the limit of {MAX_ALIASED_VALUES} values: use fewer")
        }
        Error::Budget { .. } => {
            format!("it expands past the limit of {MAX_VALUES} values or {MAX_FILE_MIB} MiB: split the file")
        }
        Error::DuplicateMappingKey { key, .. } => format!(
            "the field {:.63} is given twice: remove one, or put a line of --- between two objects",
            key.as_deref().unwrap_or("there")
        ),
        other if other.to_string().contains("recursion limit") => too_deep(),
        other => {
            let message = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            return format!("it is not valid YAML or JSON: {message:.200}");
        }
    };
    line + &why
}

fn too_deep() -> String {
    format!("it nests deeper than the limit of {MAX_DEPTH} levels")
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn unwrap_lists(mut value: Value, origin: Origin, manifests: &mut Vec<Manifest>) {
    let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    let items = match &mut value {
        Value::Array(items) => Some(std::mem::take(items)),
        Value::Object(fields) if is_list => {
            fields.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take)
        }
        _ => None,
    };
    let Some(items) = items else { return manifests.push(Manifest { origin: Some(origin), object: value }) };
    for (index, item) in items.into_iter().enumerate() {
        unwrap_lists(item, Origin { item: Some(index + 1), ..origin.clone() }, manifests);
    }
}
