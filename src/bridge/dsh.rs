//! DSH, by way of `templates/dsh-plugin.mjs`, which starts a bridge for each agent that is no subagent.

use serde::Deserialize;
use serde_json::{Map, Value};
use waystation_protocol::ids::SessionId;

use crate::root::variable;

/// What the plugin calls itself in MCP.
pub const CLIENT_NAME: &str = "dsh";

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    pub id: SessionId,
    pub is_headless: bool,
    /// It starts with no sandbox. Its hooks report any change.
    pub bypasses: bool,
    #[serde(skip)]
    pub is_subagent: bool,
}

impl Agent {
    /// None in the bridge that the plugin starts only to list the tools.
    pub fn from_environment() -> Option<Self> {
        serde_json::from_str(&variable("WAYSTATION_DSH_AGENT")?).ok()
    }

    pub fn of_call(meta: &Map<String, Value>) -> Option<Self> {
        let is_subagent = meta.get("waystation/subagent") == Some(&Value::Bool(true));
        Some(Self { is_subagent, ..Self::from_environment()? })
    }
}
