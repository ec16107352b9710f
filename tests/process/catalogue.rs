//! The tools as clients list them, their reference, and their answers to bad arguments.

use std::{fmt::Write, fs};

use serde_json::{Value, json};
use strum::IntoEnumIterator;
use waystation_protocol::error::Code;

use crate::support::{Station, gather, items, text};

const REFERENCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tools.md");
/// Everything in the reference after this line is generated.
const MARK: &str = "<!-- Generated from here on: UPDATE_DOCS=1 cargo test catalogue -->\n";

fn listed() -> Value {
    let bo = Station::new("one", json!({})).plain("bo");
    let request = bo.mcp().request("tools/list", &json!({})).unwrap();
    bo.mcp().reply(request).unwrap()
}

/// A row for each property of `schema`, and for those of the objects in it.
fn rows(page: &mut String, prefix: &str, schema: &Value) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let is_required =
            schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let mut kind = match property["enum"].as_array() {
            Some(choices) => choices.iter().map(text).collect::<Vec<_>>().join(", "),
            None => text(&property["type"]).into(),
        };
        if let Some(most) = property.get("maximum").or(property.get("maxLength")) {
            write!(kind, ", {} to {most}", property.get("minimum").unwrap_or(&json!(1))).unwrap();
        }
        let star = if is_required { "*" } else { "" };
        let about = property["description"].as_str().unwrap_or_default();
        writeln!(page, "| `{prefix}{name}`{star} | {kind} | {about} |").unwrap();
        rows(page, &format!("{name}."), property);
        rows(page, &format!("{name}[]."), &property["items"]);
    }
}

#[test]
fn the_reference_is_the_catalogue() {
    let mut page = String::from("\n## Tools\n");
    for tool in items(&listed()["tools"]) {
        let read_only =
            if tool["annotations"]["readOnlyHint"] == true { " Read-only." } else { "" };
        writeln!(
            page,
            "\n### {}\n\n{}{read_only}",
            text(&tool["name"]),
            text(&tool["description"])
        )
        .unwrap();
        if tool["inputSchema"]["properties"] != json!({}) {
            page += "\n| Argument | Type | |\n|---|---|---|\n";
            rows(&mut page, "", &tool["inputSchema"]);
        }
    }
    page += "\n## Error codes\n\n| Code | Usual hint |\n|---|---|\n";
    for code in Code::iter() {
        writeln!(page, "| `{code}` | {} |", code.hint()).unwrap();
    }

    let reference = fs::read_to_string(REFERENCE).unwrap().replace("\r\n", "\n");
    let (by_hand, generated) = reference.split_once(MARK).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(REFERENCE, format!("{by_hand}{MARK}{page}")).unwrap();
    }
    assert_eq!(generated, page);
}

#[test]
fn the_catalogue_is_small_and_flat() {
    let listed = listed();
    let json = listed.to_string();
    assert!(json.len() <= 20_000 && actors::tools::INSTRUCTIONS.chars().count() <= 2_000);
    for form in ["\"$ref\"", "\"type\":[", "\"anyOf\"", "\"oneOf\"", "\"allOf\"", "\"x-", "null"] {
        assert!(!json.contains(form), "{form}");
    }
    let always =
        items(&listed["tools"]).iter().filter(|tool| tool["_meta"]["anthropic/alwaysLoad"] == true);
    assert_eq!(
        always.map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["ws_status", "ws_send_message", "ws_check_inbox", "waystone_write"]
    );
}

#[test]
fn bad_arguments_name_their_cause_and_change_nothing() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let bo = station.plain("bo");
    let collab = gather(&ann, &[&bo]);
    let send = |more: Value| {
        let mut arguments = json!({"collabId": collab, "text": "never sent"});
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        ("ws_send_message", arguments)
    };
    let misspelt = json!({"instanceId": ann.status()["instanceId"], "targetSesionId": bo.code()});
    for ((tool, arguments), code, cause) in [
        (send(json!({"toSesionId": "bo"})), "invalid-argument", "nearest is toSessionId"),
        (send(json!({"text": " \n"})), "invalid-message-text", "blank"),
        (send(json!({"text": true})), "invalid-message-text", "text"),
        (send(json!({"text": null})), "invalid-message-text", "text is required"),
        (send(json!({"type": "result"})), "invalid-message-type", "result"),
        (send(json!({"taskId": "T-1"})), "dispatch-field-refused", "taskId"),
        (send(json!({"replyTo": collab})), "invalid-argument", "replyTo"),
        (send(json!({"collabId": "../x"})), "collab-not-found", "collabId"),
        (
            ("ws_check_inbox", json!({"limit": 501})),
            "invalid-argument",
            "limit: must be from 1 to 500",
        ),
        (("ws_status", json!({"view": "huge"})), "invalid-view", "huge"),
        (
            ("ws_create_collab", json!({"name": "a\nb", "topic": "t"})),
            "invalid-argument",
            "name: must be one line",
        ),
        (("ws_create_collab", json!({"name": "n"})), "invalid-topic", "topic is required"),
        (
            ("ws_create_collab", json!({"name": "n", "topic": "t", "mode": "chat"})),
            "mode-unsupported",
            "chat",
        ),
        (("ws_invite", json!({"collabId": collab, "targets": []})), "invalid-targets", "1 to 31"),
        (("ws_decide", json!({"collabId": collab})), "nothing-to-decide", "terminate"),
        (
            ("ws_invite", json!({"collabId": collab, "targets": [misspelt]})),
            "invalid-targets",
            "targetSesionId",
        ),
        (
            ("ws_invite", json!({"collabId": collab, "targets": [bo.target()]})),
            "invalid-targets",
            "has a seat",
        ),
        (("ws_withdraw_invite", json!({"collabId": collab})), "invalid-argument", "inviteId"),
        (("ws_ping", json!({"address": "a b", "port": 1})), "invalid-argument", "address"),
        (("ws_nothing", json!({})), "unknown-tool", "ws_nothing"),
    ] {
        let told = ann.refused(code, tool, arguments);
        assert!(told.contains(cause), "{told}");
    }
    assert_eq!((bo.texts().len(), &ann.status()["collab"]["collabs"]), (0, &json!(1)));
    ann.ok("ws_send_message", send(json!({"to": null, "type": null})).1);
}

/// What a model sends that fills every field of `schema` and has nothing to say.
fn blank(schema: &Value) -> Value {
    match text(&schema["type"]) {
        "string" => json!(""),
        "array" => json!([]),
        "boolean" => json!(false),
        "object" => {
            let fields = schema["properties"].as_object().unwrap();
            fields.iter().map(|(name, field)| (name.clone(), blank(field))).collect()
        }
        _ => Value::Null,
    }
}

#[test]
fn every_tool_answers_the_same_with_blanks_for_the_arguments_that_it_does_not_need() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let bo = station.plain("bo");
    let collab = gather(&ann, &[&bo]);
    let needed = |tool: &str| match tool {
        "ws_create_collab" => json!({"name": "n", "topic": "t"}),
        "ws_send_message" => json!({"collabId": collab, "text": "hello"}),
        "ws_view_ledger" | "ws_take_over" | "ws_end_collab" => json!({"collabId": collab}),
        "ws_set_mute" => json!({"collabId": collab, "muted": "false"}),
        "ws_set_confirm_gate" => json!({"action": "clear", "gate": "join"}),
        "waystone_write" => json!({"records": [{"kind": "fact", "body": "Build with make"}]}),
        _ => json!({}),
    };
    for tool in items(&listed()["tools"]) {
        let name = text(&tool["name"]);
        let schema = &tool["inputSchema"];
        let plain = needed(name);
        let mut filled = blank(schema);
        let fields = filled.as_object_mut().unwrap();
        fields.retain(|field, _| {
            !schema["required"].as_array().is_some_and(|it| it.contains(&json!(field)))
        });
        fields.extend(plain.as_object().unwrap().clone());
        fields.insert("wait_for_previous".into(), true.into());
        let plain = bo.call(name, plain);
        let filled = bo.call(name, filled);
        assert_eq!(filled["code"], plain["code"], "{name}: {filled}");
    }
}
