//! What each client gives a hook, and the handling of the prompts and commands in it.

use std::path::Path;

use serde_json::value::RawValue;
use uuid::Uuid;
use waystation_memory::{language::passages::without_pasted, prompts};
use waystation_protocol::{
    ask::PermissionRequest,
    blocks::{self, TAG},
    ids::{MsgId, Nonce, SessionId},
    ipc::{HookEvent, HookReport, ToCore},
};

use super::{
    round_trip::assert_readable,
    seeds::{from_files, made_up_token},
};
use crate::{
    bridge::{NOT_YOUR_USER, gemini::message_ids},
    hook::{
        claude, codex, command_in, gemini, input::Input, permission, plugin, start_of_command,
        typed::users_words,
    },
};

pub fn seeds() -> Vec<Vec<u8>> {
    from_files(&[include_str!("../../fuzz/seeds/hook_input.jsonl")])
}

/// Accepts what any dialect can read.
pub fn run(input: &[u8]) -> bool {
    [read_claude(input), read_codex(input), read_gemini(input), read_plugin(input)].contains(&true)
}

fn read_claude(input: &[u8]) -> bool {
    let Ok(input) = serde_json::from_slice::<claude::Input>(input) else { return false };
    check_common_fields(&input);
    for scheduled in input.session_crons.iter().chain(&input.just_scheduled()) {
        check_prompt(&scheduled.prompt.0);
    }
    if let Some(event) = input.event() {
        // The core may discard a prompt that has only pushes.
        let is_both = matches!(event, HookEvent::Prompt { typed: true, only_pushes: true, .. });
        assert!(!is_both, "a typed prompt can be discarded");
        assert_readable(&ToCore::Hook(HookReport::bare(input.session_id, None, event)));
    }
    true
}

fn read_codex(input: &[u8]) -> bool {
    let Ok(input) = serde_json::from_slice::<codex::Input>(input) else { return false };
    check_common_fields(&input);
    true
}

fn read_gemini(input: &[u8]) -> bool {
    let Ok(input) = serde_json::from_slice::<gemini::Input>(input) else { return false };
    check_common_fields(&input);
    assert!(input.prompt.0.ends_with(input.own_prompt()));
    input.result_takes_context();
    if let Some(response) = &input.tool_response {
        message_ids(response.get());
    }
    true
}

fn read_plugin(input: &[u8]) -> bool {
    let Ok(input) = serde_json::from_slice::<plugin::Input>(input) else { return false };
    check_prompt(&input.prompt.0);
    if let Some(command) = &input.command {
        check_command(&command.0);
    }
    if let (Some(tool), Some(tool_input)) = (input.tools.first(), &input.input) {
        check_permission(&input.session, tool, tool_input, Some(&input.cwd));
    }
    true
}

fn check_common_fields<EventName, Response>(input: &Input<EventName, Response>) {
    check_prompt(&input.prompt.0);
    if let Some(command) = command_in(input.tool_input.as_deref()) {
        check_command(&command);
    }
    if let Some(tool_input) = &input.tool_input {
        check_permission(&input.session_id, &input.tool_name, tool_input, input.cwd.as_deref());
    }
}

fn check_prompt(prompt: &str) {
    let token = made_up_token();
    if let Some(typed) = users_words(&format!("{prompt} {token}")) {
        assert!(prompt.contains(&token) || !typed.contains(&token), "a token stays in a prompt");
        let has_mail = typed.contains(&format!("<{TAG}")) || typed.contains(NOT_YOUR_USER);
        assert!(!has_mail, "mail counts as typed");
        prompts::gist(&without_pasted(&typed));
    }

    actors::pushed_ids(prompt);
    // An id that is found in a push counts as seen, so a message's text must not add one.
    let id = MsgId(Uuid::from_u128(1));
    let push = blocks::frame("message", vec![("msgId", id.to_string())], prompt, &[]);
    assert_eq!(actors::pushed_ids(&push), [id]);
}

fn check_command(command: &str) {
    let token = made_up_token();
    let start = start_of_command(&format!("{command} {token}"));
    assert!(command.contains(&token) || !start.contains(&token), "a token stays in a command");
}

/// A hook repeats its request for as long as the core cannot read it.
fn check_permission(session: &SessionId, tool: &str, input: &RawValue, folder: Option<&Path>) {
    assert_readable(&ToCore::Permission(PermissionRequest {
        id: Nonce([0; 16]),
        session: session.clone(),
        hook_key: None,
        tool_use: permission::tool_use(tool, input, folder),
        has_dialog: true,
        patience_ms: None,
    }));
}
