//! Brings arguments as models send them into the shape of their schema.
//!
//! A value is changed only if it has one reading. Any other is left as it is, so that parsing refuses
//! it and names the cause.

use serde_json::{Map, Value};

use super::schema::KEEPS_BLANK;

type Object = Map<String, Value>;

/// Gemini CLI adds this to every call, for its own scheduling.
const CLIENTS_OWN: &str = "wait_for_previous";

pub fn arguments(mut arguments: Object, schema: &Object) -> Object {
    arguments.remove(CLIENTS_OWN);
    fields(arguments, schema)
}

fn fields(given: Object, schema: &Object) -> Object {
    let required = schema.get("required").and_then(Value::as_array);
    let mut fields = Object::new();
    for (name, value) in given {
        if value.is_null() {
            continue;
        }
        let property = schema.get("properties").and_then(|all| all.get(&name)?.as_object());
        let Some(property) = property else {
            fields.insert(name, value);
            continue;
        };
        let value = converted(value, property);
        let is_required = required.is_some_and(|names| names.iter().any(|known| *known == *name));
        if is_required || !is_unused(&value, property) {
            fields.insert(name, value);
        }
    }
    fields
}

fn type_of(schema: &Object) -> &str {
    schema.get("type").and_then(Value::as_str).unwrap_or_default()
}

/// Whether `value` is only a filler, which a model has put into a field that it has no use for.
fn is_unused(value: &Value, schema: &Object) -> bool {
    match value {
        Value::Bool(false) => type_of(schema) != "boolean",
        Value::Number(_) => {
            let least = schema.get("minimum").and_then(Value::as_f64);
            says_nothing(value) && least.is_some_and(|least| least > 0.0)
        }
        _ => says_nothing(value) && !schema.contains_key(KEEPS_BLANK),
    }
}

fn says_nothing(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(says_nothing),
        Value::Object(fields) => fields.values().all(says_nothing),
    }
}

fn converted(value: Value, schema: &Object) -> Value {
    match (type_of(schema), value) {
        ("array", value) => list(value, schema),
        // One item, where one value is wanted.
        (_, Value::Array(mut items)) if items.len() == 1 => converted(items.remove(0), schema),
        ("object", Value::Object(given)) => fields(given, schema).into(),
        ("object", Value::String(text)) => match serde_json::from_str(&text) {
            Ok(given) => fields(given, schema).into(),
            Err(_) => text.into(),
        },
        ("string", Value::String(text)) => choice(text, schema).into(),
        // A fraction may have lost digits: 1.10 arrives as 1.1.
        ("string", Value::Number(number)) if !number.is_f64() => number.to_string().into(),
        ("integer" | "number", Value::String(text)) => match text.trim().parse() {
            Ok(number) => converted(Value::Number(number), schema),
            Err(_) => text.into(),
        },
        ("integer", Value::Number(number)) => match number.as_f64() {
            Some(whole) if number.is_f64() && whole as i64 as f64 == whole => (whole as i64).into(),
            _ => number.into(),
        },
        ("boolean", Value::String(text)) => match text.trim().to_lowercase().parse::<bool>() {
            Ok(flag) => flag.into(),
            Err(_) => text.into(),
        },
        ("boolean", Value::Number(number)) => match number.as_u64() {
            Some(bit @ (0 | 1)) => (bit == 1).into(),
            _ => number.into(),
        },
        (_, value) => value,
    }
}

/// The schema's own spelling, if `text` is one of its choices in another case.
fn choice(text: String, schema: &Object) -> String {
    let choices = schema.get("enum").and_then(Value::as_array).into_iter().flatten();
    let found = choices.filter_map(Value::as_str).find(|it| it.eq_ignore_ascii_case(text.trim()));
    found.map_or(text, String::from)
}

fn list(value: Value, schema: &Object) -> Value {
    let given = match value {
        Value::Array(items) => items,
        Value::String(text) if text.trim().starts_with('[') && text.trim().ends_with(']') => {
            match serde_json::from_str(&text) {
                Ok(items) => items,
                // It may be a list with other quotation marks, or one item in brackets.
                Err(_) => return text.into(),
            }
        }
        item => vec![item],
    };
    let Some(item_schema) = schema.get("items").and_then(Value::as_object) else {
        return given.into();
    };
    let mut items: Vec<_> = given.into_iter().map(|item| converted(item, item_schema)).collect();
    // An object keeps its place, because results refer to records by their index.
    if type_of(item_schema) == "string" {
        items.retain(|item| !says_nothing(item));
    }
    items.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::tools::CATALOGUE;

    #[track_caller]
    fn assert_becomes(tool: &str, given: serde_json::Value, wanted: serde_json::Value) {
        let listing = CATALOGUE.iter().find(|listing| listing.name == tool).unwrap();
        let given = given.as_object().unwrap().clone();
        assert_eq!(json!(super::arguments(given, &listing.schema)), wanted);
    }

    #[test]
    fn values_take_the_type_of_their_schema() {
        assert_becomes(
            "ws_check_inbox",
            json!({"limit": " 10", "unread": "True", "waitMs": 500.0, "query": 404, "after": "0"}),
            json!({"limit": 10, "unread": true, "waitMs": 500, "query": "404", "after": 0}),
        );
        assert_becomes(
            "ws_send_message",
            json!({"type": "Result", "toSessionIds": "[\"w1\"]", "toSessionId": ["w2"], "files": "a b.md",
                "evidence": "{\"tests\": {\"pass\": \"3\", \"fail\": 0}}", "text": "[1]"}),
            json!({"type": "result", "toSessionIds": ["w1"], "toSessionId": "w2", "files": ["a b.md"],
                "evidence": {"tests": {"pass": 3, "fail": 0}}, "text": "[1]"}),
        );
        assert_becomes(
            "waystone_write",
            json!({"records": {"retracts": "r1", "confidence": "0.5"}, "wait_for_previous": true}),
            json!({"records": [{"retracts": ["r1"], "confidence": 0.5}]}),
        );
    }

    #[test]
    fn blanks_are_dropped_unless_they_mean_something() {
        assert_becomes(
            "ws_send_message",
            json!({"collabId": "", "to": " ", "files": [""], "taskId": false, "ackFor": null, "paths": {},
                "dependsOn": [], "report": {"summary": "", "blockers": []},
                "evidence": {"commit": "", "tests": {"pass": 0, "fail": 0}},
                "requireAck": 0, "toSessionIds": false}),
            json!({"requireAck": false, "toSessionIds": []}),
        );
        assert_becomes("ws_check_inbox", json!({"limit": 0, "after": 0}), json!({"after": 0}));
        assert_becomes(
            "waystone_write",
            json!({"records": [{}, {"body": "b", "next": "", "scope": "", "anchor": {"path": ""}}]}),
            json!({"records": [{}, {"body": "b", "next": ""}]}),
        );
    }

    #[test]
    fn a_value_with_two_readings_or_none_is_left_for_the_error() {
        let doubtful = json!({"recipient": [], "toSessionId": ["w1", "w2"], "taskId": 1.10,
            "acceptance": "['a', 'b']", "requireAck": "maybe", "report": "half way", "text": true});
        assert_becomes("ws_send_message", doubtful.clone(), doubtful);
        let doubtful = json!({"limit": 2.5, "after": "ten"});
        assert_becomes("ws_check_inbox", doubtful.clone(), doubtful);
    }
}
