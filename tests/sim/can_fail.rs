//! For each check, a run with a defect that the check must find.

use super::{
    asks,
    checkers::Check,
    cluster::{
        Defect::{self, Core, Git, OmittedArgument, Tampering, Trigger},
        Simulation,
    },
    delivery, direct, dispatch,
    git::Flaw,
    governance, landing, memory, team,
};
use crate::runtime::faults::Bug;

/// A defect shows only on a seed whose faults expose it.
const MAX_SEEDS: u64 = 100;

/// Tries seeds from `first_seed` on, and prints the one that shows the defect.
fn assert_caught(check: Check, simulation: Simulation, first_seed: u64, defect: Defect) {
    for seed in first_seed..first_seed + MAX_SEEDS {
        let violations = simulation(seed, defect).violations;
        if violations.iter().any(|violation| violation.check == check) {
            println!("{check:?} finds {defect:?} on seed {seed}");
            return;
        }
    }
    panic!("{check:?} does not find {defect:?}");
}

/// Declares the tests, and does not compile unless every check has one.
///
/// The number is the seed to try first. It only saves time: if a test has become slow, put in the
/// seed that it prints.
macro_rules! can_fail {
    ($($test:ident: $check:ident in $simulation:ident from $seed:literal with $defect:expr;)+) => {
        $(
            #[test]
            fn $test() {
                assert_caught(Check::$check, $simulation::run, $seed, $defect);
            }
        )+

        #[expect(unreachable_patterns, reason = "a check may have several tests")]
        const _: fn(Check) = |check| match check {
            $(Check::$check => {})+
        };
    };
}

/// Stage 4 is `pushed`. Most pushes are still recorded, or the repeats would crowd out the workload.
const FORGET_SOME_PUSHES: &str = "CREATE TRIGGER forget_push BEFORE UPDATE OF stage ON inbox
    WHEN new.stage = 4 AND new.cursor % 10 = 0 BEGIN SELECT RAISE(IGNORE); END";

/// Only some stations lose a post, so that they differ.
const LOSE_A_POST: &str = "DELETE FROM log_entry WHERE rowid =
    (SELECT max(rowid) FROM log_entry WHERE msg_id NOT NULL AND rowid % 7 = 0)";

const ADD_A_HOLDER: &str = "UPDATE task SET task = json_insert(task, '$.shares[#]',
    json_set(task -> '$.shares[0]', '$.sessionId', 'w9', '$.status', 'assigned'))";

const FORGET_STALE_NOTICES: &str =
    "UPDATE task SET task = json_set(task, '$.isStale', json('false'))";

/// Urgency 4 is never pushed, so the workload goes on as it would.
const DELIVER_WHAT_IS_WITHHELD: &str = "CREATE TRIGGER leak AFTER INSERT ON message
    WHEN new.from_session = 's0a' AND EXISTS (SELECT 1 FROM session WHERE id = 's0b')
    BEGIN INSERT INTO inbox (session, collab, message, urgency) VALUES ('s0b', new.collab, new.id, 4); END";

/// The core that has taken the answer knows of it, and the next one does not.
const FORGET_ANSWERS: &str = "CREATE TRIGGER reopen AFTER UPDATE OF closing ON ask WHEN new.closing LIKE '%answered%'
    BEGIN INSERT INTO ask (id, source, since, question) SELECT old.id, old.source || ' ', old.since, old.question; END";

const LOSE_ASKS: &str = "CREATE TRIGGER lose AFTER INSERT ON ask WHEN new.question NOT NULL
    BEGIN UPDATE ask SET question = NULL WHERE id = new.id; END";

can_fail! {
    an_ack_before_the_commit:
        NothingLost in delivery from 0 with Core(Bug::AckBeforeCommit);
    mail_that_does_not_follow_the_role:
        NothingLost in governance from 7 with Core(Bug::NoForwarding);
    a_failure_without_a_cause:
        TrueCause in delivery from 0 with Core(Bug::RefuseMail);
    mail_that_fails_after_the_faults:
        Progress in delivery from 0 with Core(Bug::RefuseMail);
    a_repeated_frame_that_is_taken_again:
        AtMostOnce in delivery from 0 with Core(Bug::NoDeduplication);
    a_frame_that_is_taken_before_its_turn:
        InOrder in delivery from 0 with Core(Bug::NoOrdering);
    a_receipt_for_a_push_that_never_was:
        NoFalseClaim in delivery from 0 with Core(Bug::EarlyPushReceipt);
    a_refused_send_that_arrives:
        RefusalsChangeNothing in delivery from 0 with Core(Bug::RefuseAfterCommit);
    a_push_that_is_not_recorded:
        PushedOnce in delivery from 0 with Trigger(FORGET_SOME_PUSHES);
    a_member_whose_board_differs:
        Converged in delivery from 0 with Core(Bug::IgnoreBoard);
    a_session_that_is_gone_only_in_the_store:
        DirectoryMatchesStore in delivery from 0 with Tampering("UPDATE session SET gone = 1");
    a_station_that_is_blocked_only_in_the_store:
        DirectoryMatchesStore in delivery from 0 with Tampering("UPDATE station SET trust = 'blocked'");

    direct_mail_that_is_acknowledged_before_its_commit:
        NothingLost in direct from 3 with Core(Bug::AckBeforeCommit);
    direct_mail_that_is_taken_again:
        AtMostOnce in direct from 0 with Core(Bug::NoDeduplication);
    mail_that_enters_an_inbox_without_consent:
        NobodyGains in direct from 3 with Trigger(DELIVER_WHAT_IS_WITHHELD);

    an_answer_that_the_next_core_forgets:
        AnsweredOnce in asks from 0 with Trigger(FORGET_ANSWERS);
    a_question_that_the_next_core_does_not_list:
        ListedWherePaired in asks from 0 with Trigger(LOSE_ASKS);

    a_manager_who_ignores_a_takeover:
        OneManager in governance from 3 with Core(Bug::IgnoreTakeovers);
    a_collab_that_stays_frozen:
        TrueReason in governance from 0 with Core(Bug::NoUnfreezing);
    a_missing_post:
        SamePosts in governance from 0 with Tampering(LOSE_A_POST);
    posts_in_their_order_of_arrival:
        SameOrder in governance from 0 with Tampering("UPDATE log_entry SET depth = arrival");
    memory_that_is_not_passed_on:
        SameMemory in governance from 0 with Core(Bug::NoCopying);
    memories_that_differ:
        OneMemory in memory from 0 with Core(Bug::IgnoreErasures);
    an_erasure_that_is_not_passed_on:
        StaysErased in memory from 0 with Core(Bug::IgnoreErasures);

    a_missing_task:
        NoTaskVanishes in dispatch from 0 with Tampering("DELETE FROM task WHERE rowid = 1");
    a_task_with_a_second_holder:
        OneHolder in dispatch from 0 with Tampering(ADD_A_HOLDER);
    a_notice_that_comes_again:
        NoticesOnce in dispatch from 0 with Tampering(FORGET_STALE_NOTICES);

    a_task_that_does_not_wait_for_another:
        DependenciesFirst in team from 0 with OmittedArgument("dependsOn");
    tasks_that_share_a_path:
        PathsApart in team from 0 with OmittedArgument("paths");
    a_task_whose_status_nothing_explains:
        EndsOrIsReported in team from 22 with OmittedArgument("dependsOn");

    a_check_that_never_ran:
        NothingLandsUnchecked in landing from 0 with Git(Flaw::SkipsChecks);
    a_landing_that_is_taken_for_a_failure:
        NothingLandsTwice in landing from 0 with Git(Flaw::DeniesMoves);
    a_branch_that_moves_sideways:
        NothingLandedIsLost in landing from 0 with Git(Flaw::DropsCommits);
}
