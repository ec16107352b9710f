//! Reads what Claude Code prints with `--output-format stream-json`.

use actors::machine::ClientReport;
use serde::Deserialize;
use waystation_protocol::{
    spending::{ConversationId, Trouble, TroubleKind, TurnEnd, Usd},
    text::Cause,
};

#[derive(Deserialize)]
struct Line {
    #[serde(rename = "type")]
    kind: Kind,
    subtype: Option<String>,
    session_id: Option<String>,
    total_cost_usd: Option<Usd>,
    #[serde(default)]
    is_error: bool,
    result: Option<String>,
    #[serde(default)]
    errors: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Assistant,
    Result,
}

#[derive(Default)]
pub struct Reader {
    conversation: Option<ConversationId>,
}

impl Reader {
    /// What the core must know of a line, if anything.
    pub fn read(&mut self, line: &[u8]) -> Option<ClientReport> {
        let line: Line = serde_json::from_slice(line).ok()?;
        match line.kind {
            // Earlier lines have the id too, but there is nothing to resume before the first answer.
            Kind::Assistant => {
                let id = ConversationId(line.session_id?.parse().ok()?);
                let is_new = self.conversation.replace(id) != Some(id);
                if is_new { Some(ClientReport::Conversation(id)) } else { None }
            }
            Kind::Result => {
                let total = line.total_cost_usd?;
                Some(ClientReport::TurnEnded(TurnEnd { total, trouble: line.trouble() }))
            }
        }
    }
}

impl Line {
    fn trouble(self) -> Option<Trouble> {
        let kind = match self.subtype.as_deref()? {
            "error_max_budget_usd" => TroubleKind::OutOfBudget,
            // The client reports an error of the API as a turn that has succeeded, with this flag.
            "success" if self.is_error => TroubleKind::ApiError,
            _ => return None,
        };
        let said = self.result.unwrap_or_else(|| self.errors.join(" "));
        Some(Trouble { kind, cause: Cause::fitted(&said) })
    }
}
