//! The built-in launchers. Each runs a headless client that edits files and runs commands unasked,
//! because a worker must build, test and commit with nobody at its terminal.

use std::collections::BTreeMap;

/// Those besides the default, `claude`.
pub const OTHERS: [&str; 4] = ["codex", "dsh", "gemini", "opencode"];

/// What Claude Code puts before our tools' names, after set-up and as a plugin.
pub const CLAUDE_TOOL_PREFIXES: [&str; 2] =
    ["mcp__waystation__", "mcp__plugin_waystation_waystation__"];

/// These clients need a prompt to start. Our hook then waits for mail at the end of each turn.
const FIRST_PROMPT: &str = "You are a waystation worker. Your rules and tasks follow as messages. \
    End your turn now, and whenever you have nothing left to do.";

/// Any other name gets the command of `claude`.
pub(super) fn command(name: &str) -> Vec<String> {
    let (line, last) = match name {
        // Its sandbox would keep it from committing. It passes on only the variables that it is told to.
        "codex" => (
            "codex exec --skip-git-repo-check --sandbox danger-full-access --config \
            mcp_servers.waystation.env_vars=['WAYSTATION_HOME','WAYSTATION_ROLE','WAYSTATION_SESSION_ID','WAYSTATION_SESSION_NAME']",
            FIRST_PROMPT.into(),
        ),
        "dsh" => ("dsh --profile headless", FIRST_PROMPT.into()),
        // It starts no server and runs no hook in a folder that it does not trust, such as a new worktree.
        "gemini" => ("gemini --skip-trust --approval-mode yolo -p", FIRST_PROMPT.into()),
        // Our plugin holds this prompt for ever, which keeps the process, and works in a session of its own.
        "opencode" => ("opencode run --title waystation", "waystation-worker".into()),
        // It runs for as long as its input is open. Its permission requests reach the person through its hook.
        _ => (
            "claude --name {name} -p --input-format stream-json --output-format stream-json --verbose \
            --permission-mode default --allowed-tools",
            claudes_tools(),
        ),
    };
    line.split(' ').map(Into::into).chain([last]).collect()
}

fn claudes_tools() -> String {
    let mut tools = String::from("Read,Edit,Write,Glob,Grep,Bash");
    for prefix in CLAUDE_TOOL_PREFIXES {
        for tool in ["ws_send_message", "ws_status", "ws_check_inbox", "ws_view_ledger"] {
            tools += &format!(",{prefix}{tool}");
        }
    }
    tools
}

pub(super) fn environment(name: &str) -> BTreeMap<String, String> {
    match name {
        "dsh" => [("DSH_PERMISSION_MODE".into(), "danger-full-access".into())].into(),
        _ => BTreeMap::new(),
    }
}
