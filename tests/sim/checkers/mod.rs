//! The promises. They are checked after the faults, mostly through the tools that a session has.

mod causes;
mod convergence;
mod delivery;
pub mod direct;
pub mod directory;
mod mail;
mod progress;

use std::cell::RefCell;

use super::{RECOVERY_PHASE, cluster::Cluster};

/// Each needs a test in `can_fail.rs`, which does not compile without one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// An accepted message is in the inbox, or its sender has one notice that it may not be.
    NothingLost,
    /// A notice of failure names a cause that the run has had.
    TrueCause,
    /// Once the faults are over, every member can send, and its message arrives.
    Progress,
    /// No inbox has a message twice.
    AtMostOnce,
    /// An inbox has one sender's messages in a collab in the order in which they were sent.
    InOrder,
    /// No status or stage claims more than happened, and `failed` is certain.
    NoFalseClaim,
    /// A message whose send was refused is in no inbox.
    RefusalsChangeNothing,
    /// A message is pushed again at most once for each fault that has hit its receiver meanwhile.
    PushedOnce,
    /// Nothing is left waiting, and members agree on the ledger.
    Converged,
    /// A core's directory has the sessions and stations that its store has.
    DirectoryMatchesStore,
    /// A session that bypasses permission prompts has mail from one that does not only with consent.
    NobodyGains,
    /// At most one answer to an ask is taken, and its session or hook gets that one and no other.
    AnsweredOnce,
    /// An open ask is listed on its home and on the stations that are paired with that, and on no other.
    ListedWherePaired,
    /// A task is in the table, with the status that its messages and notices give it.
    NoTaskVanishes,
    /// No task is sent or begun before its dependencies are done.
    DependenciesFirst,
    /// The board has no two tasks under way whose paths overlap.
    PathsApart,
    /// Each task ends, or the master has been told why it does not.
    EndsOrIsReported,
    /// The group's branch moves only to commits that have passed their check, and has only done tasks.
    NothingLandsUnchecked,
    /// One move of the branch brings all of a task's work, and the master hears of it once.
    NothingLandsTwice,
    /// The branch only moves forward, and has the work of every task that is done.
    NothingLandedIsLost,
    /// Only the workers that a task was last sent to hold it, or can report on it.
    OneHolder,
    /// Each cause for a notice gives exactly one.
    NoticesOnce,
    /// All members that are not frozen name the same manager, who acts as one.
    OneManager,
    /// No collab stays frozen for a silent manager, and a fork has had two managers.
    TrueReason,
    /// All members of a forum have the same posts, and among them each that a member has sent.
    SamePosts,
    /// The order is the same everywhere, keeps each author's, and has no reply before its post.
    SameOrder,
    /// Every member of a collab that goes on recalls the same shared records.
    SameMemory,
    /// Paired stations have the same records, with the same statuses, and each that a write has stored.
    OneMemory,
    /// A station that has erased a record never shows it again, and in the end none has its text.
    StaysErased,
}

#[derive(Debug)]
pub struct Violation {
    pub check: Check,
    pub details: String,
}

#[derive(Default)]
pub struct Findings(RefCell<Vec<Violation>>);

impl Findings {
    pub fn add(&self, check: Check, details: String) {
        self.0.borrow_mut().push(Violation { check, details });
    }

    pub fn require(&self, check: Check, holds: bool, details: impl FnOnce() -> String) {
        if !holds {
            self.add(check, details());
        }
    }

    pub fn take(&self) -> Vec<Violation> {
        self.0.take()
    }
}

/// Checks what managed collabs, forums and direct mail promise alike.
pub async fn check_all(cluster: &Cluster, findings: &Findings) {
    directory::check(cluster, findings).await;
    convergence::check(cluster, findings).await;
    delivery::check(cluster, findings).await;
    // This comes last, because its new traffic could free mail that the others must find stuck.
    progress::check(cluster, findings).await;
}

/// Whether the time to live is short enough for mail and ledgers to expire in this run.
fn frames_can_expire(cluster: &Cluster) -> bool {
    cluster.stations[0].running().config().message_ttl <= RECOVERY_PHASE
}
