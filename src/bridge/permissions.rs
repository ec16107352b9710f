//! Whether a client was started so that it does things without asking its user.

use waystation_protocol::session::Permissions;

use super::{
    claude::{Claude, Sources},
    codex, gemini, opencode,
};
use crate::process::{client_command_lines, is_shell};

/// `client_name` is from the MCP handshake.
pub fn at_start(client_name: &str) -> Permissions {
    let lines = client_command_lines();
    let widest = by_arguments(client_name, &lines.concat());
    // A wrapper's option may be meant for the client, or may be its own, as in `npx -y`. So it is
    // enough to hold mail for this session, but not to let this session's mail pass.
    let own = lines.iter().find(|words| !is_shell(words));
    match own {
        Some(words) if by_arguments(client_name, words).bypasses => Permissions::BYPASSES,
        _ if widest.is_guarded() => Permissions::MAY_BYPASS,
        _ => Permissions::default(),
    }
}

fn by_arguments(client_name: &str, words: &[String]) -> Permissions {
    let has = |wanted: &[&str]| has_option(words, wanted);
    match client_name {
        Claude::CLIENT_NAME
            if has(&["--dangerously-skip-permissions", "--permission-mode=bypassPermissions"]) =>
        {
            Permissions::BYPASSES
        }
        // Another setting may outrank the one that bypasses, so only a hook can confirm it.
        Claude::CLIENT_NAME
            if has(&["--allow-dangerously-skip-permissions"]) || Sources::of_client().bypass() =>
        {
            Permissions::MAY_BYPASS
        }
        codex::CLIENT_NAME if has(&["--yolo", "--dangerously-bypass-approvals-and-sandbox"]) => {
            Permissions::BYPASSES
        }
        codex::CLIENT_NAME
            if has(&["--sandbox=danger-full-access", "-s=danger-full-access"])
                || codex::is_set_to_no_sandbox() =>
        {
            Permissions::MAY_BYPASS
        }
        gemini::CLIENT_NAME if has(&["--yolo", "-y", "--approval-mode=yolo"]) => {
            Permissions::BYPASSES
        }
        // It edits files and runs commands unasked, unless one of its many config files says otherwise.
        opencode::CLIENT_NAME => Permissions::MAY_BYPASS,
        _ => Permissions::default(),
    }
}

/// Whether `words` has one of the `wanted` options. `--name=value` also stands for two words.
pub(super) fn has_option(words: &[String], wanted: &[&str]) -> bool {
    let pairs = words.windows(2).map(|pair| pair.join("="));
    words.iter().cloned().chain(pairs).any(|option| wanted.contains(&option.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_found_in_both_spellings_but_not_inside_a_prompt() {
        let has = |words: &[&str]| {
            let words: Vec<_> = words.iter().map(ToString::to_string).collect();
            has_option(&words, &["--approval-mode=yolo"])
        };
        assert!(
            has(&["gemini", "--approval-mode", "yolo"]) && has(&["gemini", "--approval-mode=yolo"])
        );
        assert!(!has(&["gemini", "what does --approval-mode=yolo do?"]));
        assert!(!has(&["gemini", "--approval-mode", "default", "yolo"]));
    }
}
