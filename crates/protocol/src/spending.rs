//! What a worker's client says that its turns have cost, and what has stopped it.

use std::{fmt, ops::AddAssign};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::text::Cause;

/// US dollars, counted in millionths so that sums are exact. In JSON it is a number of dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Usd(u64);

const MILLION: f64 = 1e6;
/// Up to here, a JSON number keeps every millionth.
const MAX_DOLLARS: f64 = 1e9;

impl TryFrom<f64> for Usd {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if !(0.0..=MAX_DOLLARS).contains(&dollars) {
            return Err("expected 0 to 1,000,000,000 dollars");
        }
        Ok(Self((dollars * MILLION).round() as u64))
    }
}

impl From<Usd> for f64 {
    fn from(amount: Usd) -> Self {
        amount.0 as f64 / MILLION
    }
}

impl Usd {
    pub fn is_zero(&self) -> bool {
        self.0 == 0
    }

    /// What has been added since `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }

    /// One of `parts` equal shares.
    pub fn share(self, parts: usize) -> Self {
        Self(self.0 / parts.max(1) as u64)
    }
}

impl AddAssign for Usd {
    /// A sum stops at the most that can be read back from the store.
    fn add_assign(&mut self, more: Self) {
        self.0 = (self.0 + more.0).min((MAX_DOLLARS * MILLION) as u64);
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        let decimals = if dollars < 0.1 { 4 } else { 2 };
        write!(f, "${dollars:.decimals$}")
    }
}

/// The id under which a worker's client can resume its conversation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConversationId(pub Uuid);

/// The end of a turn, as a worker's client reports it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnEnd {
    /// What the conversation has cost so far.
    pub total: Usd,
    pub trouble: Option<Trouble>,
}

/// Why a worker can do no task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub kind: TroubleKind,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TroubleKind {
    /// Its client has a budget of its own, and has spent it.
    OutOfBudget,
    /// Its last turn ended with an error of its model's API.
    ApiError,
    /// Its worktree could not be put on a task's branch.
    WorktreeFailed,
}

impl std::str::FromStr for Usd {
    type Err = &'static str;

    /// Takes an amount as a person types it, such as `12.50` or `$20`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dollars = text.trim().trim_start_matches('$').parse::<f64>();
        dollars.map_err(|_| "expected dollars, such as 12.50")?.try_into()
    }
}
