//! The tools as clients list them, their reference, and their answers to bad arguments.

use std::{fmt::Write, fs};

use actors::tools::{CATALOGUE, Listing, cards};
use serde_json::{Value, json};
use strum::IntoEnumIterator;
use waystation_protocol::{error::Code, ipc::ToolCard, session::Toolset};

use crate::support::{Session, Station, gather, items, text};

const REFERENCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tools.md");
/// Everything in the reference after this line is generated.
const MARK: &str = "<!-- Generated from here on: UPDATE_DOCS=1 cargo test catalogue -->\n";

fn listed(session: &Session) -> Value {
    let request = session.mcp().request("tools/list", &json!({})).unwrap();
    session.mcp().reply(request).unwrap()
}

fn every_tool() -> impl Iterator<Item = ToolCard> {
    CATALOGUE.iter().map(Listing::card)
}

/// The roles that are shown `tool`, unless all are.
fn audience(tool: &str) -> String {
    let roles = [
        (Toolset::Plain, "plain sessions"),
        (Toolset::Worker, "workers"),
        (Toolset::Master, "masters"),
    ];
    let shown = roles.iter().filter(|(role, _)| cards(*role).iter().any(|card| card.name == tool));
    match &shown.map(|(_, name)| *name).collect::<Vec<_>>()[..] {
        [] => " Not listed.".into(),
        [_, _, _] => String::new(),
        some => format!(" Listed for {}.", some.join(" and ")),
    }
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
    for ToolCard { name, about, read_only, schema, .. } in every_tool() {
        let read_only = if read_only { " Read-only." } else { "" };
        writeln!(page, "\n### {name}\n\n{about}{read_only}{}", audience(&name)).unwrap();
        if schema["properties"] != json!({}) {
            page += "\n| Argument | Type | |\n|---|---|---|\n";
            rows(&mut page, "", &schema.into());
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
fn each_roles_catalogue_is_small_and_flat() {
    let station = Station::new("one", json!({}));
    for (session, most) in [
        (station.plain("bo"), 16_000),
        (station.worker("w"), 10_000),
        (station.master("m"), 21_000),
    ] {
        let json = listed(&session).to_string();
        assert!(json.len() <= most, "{} bytes for {}", json.len(), session.name);
        for form in
            ["\"$ref\"", "\"type\":[", "\"anyOf\"", "\"oneOf\"", "\"allOf\"", "\"x-", "null"]
        {
            assert!(!json.contains(form), "{form}");
        }
    }
    assert!(actors::tools::INSTRUCTIONS.chars().count() <= 2_000);

    let listed = listed(&station.plain("cy"));
    let mut always = items(&listed["tools"]).to_vec();
    always.retain(|tool| tool["_meta"]["anthropic/alwaysLoad"] == true);
    assert!(json!(always).to_string().len() <= 5_500);
    assert_eq!(
        always.iter().map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["ws_status", "ws_send_message", "ws_check_inbox", "waystone_write"]
    );
}

#[test]
fn a_session_is_told_when_it_becomes_a_worker_and_when_it_is_released() {
    let station = Station::new("one", json!({"dispatchClaimConfirmation": false}));
    let boss = station.master("boss");
    let bo = station.claude("bo");
    let plain = listed(&bo);
    bo.status();
    boss.ok("ws_create_collab", json!({"mode": "dispatch", "name": "crew"}));
    let await_change =
        || while bo.mcp().receive().unwrap()["method"] != "notifications/tools/list_changed" {};

    boss.ok("ws_dispatch_claim", json!({"sessionIds": ["bo"]}));
    await_change();
    let workers = listed(&bo).to_string();
    assert!(workers.contains("ackFor") && !plain.to_string().contains("ackFor"));
    assert!(!workers.contains("\"ws_create_collab\""));
    bo.ok("ws_create_collab", json!({"name": "still works", "topic": "t"}));

    boss.ok("ws_dispatch_release", json!({"sessionId": "bo"}));
    await_change();
    assert_eq!(listed(&bo), plain);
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
    for tool in every_tool() {
        let name = tool.name.as_str();
        let schema = &Value::from(tool.schema);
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
