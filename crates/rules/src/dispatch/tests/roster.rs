//! Who becomes a worker, and what happens when one goes.

use std::sync::Arc;

use serde_json::Value;
use waystation_protocol::{
    consent::{Consent, Gate},
    error::Code,
    notice::Event,
    session::{DispatchRole, Interactivity, Presence},
};

use super::{
    MINUTE,
    harness::{Harness, code, id},
};
use crate::{
    arguments::SeatCommand,
    dispatch,
    request::Denial,
    world::{RulesSource, WorkerRules},
};

fn answer(
    group: &mut Harness,
    name: &str,
    claimed: &Value,
    approve: bool,
    has_consent: bool,
) -> Result<bool, Denial> {
    let claim = claimed["claimId"].as_str().unwrap().parse().unwrap();
    let consent = if has_consent { Some(Consent::AcceptClaim(claim)) } else { None };
    group.unheard(name, dispatch::AnswerClaim { claim, approve }, consent)
}

fn roster(group: &mut Harness) -> Vec<Value> {
    group.overview("boss")["slaves"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["name"].clone())
        .collect()
}

#[test]
fn masters_headless_strays_and_other_masters_workers_cannot_be_claimed() {
    let mut group = Harness::of(&[]);
    group.open("heir");
    group.open_as("script", |session| session.profile.interactivity = Interactivity::Headless);
    group.open_as("w1", |session| {
        session.profile.dispatch_role = Some(DispatchRole::Worker(Some("heir".into())))
    });
    group.open_as("w2", |session| {
        session.profile.dispatch_role = Some(DispatchRole::Worker(Some("boss".into())))
    });
    group.turn("w3", Presence::Away);
    let codes = ["boss", "heir", "script", "w1", "w3", "nobody"]
        .map(|name| group.claim(name)["code"].take());
    assert_eq!(
        codes,
        [
            "claim-rejected",
            "claim-rejected",
            "claim-rejected",
            "claim-rejected",
            "bridge-stale",
            "session-not-visible"
        ]
    );
    assert_eq!(group.claim("w2")["status"], "bound");
    assert_eq!(
        code(group.query(dispatch::Scan { master: id("w2"), elsewhere: Vec::new() })),
        Code::DispatchMasterRequired
    );
}

#[test]
fn a_persons_session_is_bound_only_with_their_consent() {
    let mut group = Harness::of(&["w1"]);
    group.open("person");
    let claimed = group.claim("person");
    assert_eq!(
        (group.claim("person"), group.wakes("person")),
        (claimed.clone(), vec![Event::DispatchClaim])
    );
    assert_eq!(code(answer(&mut group, "boss", &claimed, true, true)), Code::ClaimNotYours);
    assert!(matches!(
        answer(&mut group, "person", &claimed, true, false),
        Err(Denial::NeedsConsent { .. })
    ));
    group.restart();
    assert_eq!(roster(&mut group), ["w1"]);
    answer(&mut group, "person", &claimed, true, true).unwrap();
    assert_eq!((roster(&mut group).len(), group.wakes("person")), (2, vec![Event::DispatchBound]));
    assert!(answer(&mut group, "person", &claimed, true, false).is_ok(), "repeating is harmless");
    group.command("person", SeatCommand::Leave).unwrap();
    assert_eq!(code(answer(&mut group, "person", &claimed, true, true)), Code::ClaimNotFound);
}

#[test]
fn a_claim_is_declined_without_a_token_or_expires_after_ten_minutes() {
    let mut group = Harness::of(&[]);
    group.open("person");
    let declined = group.claim("person");
    answer(&mut group, "person", &declined, false, false).unwrap();
    assert_eq!(code(answer(&mut group, "person", &declined, true, true)), Code::ClaimNotFound);
    let ignored = group.claim("person");
    group.advance(10 * MINUTE);
    assert_eq!(code(answer(&mut group, "person", &ignored, true, true)), Code::ClaimExpired);
    assert_eq!(group.wakes("boss"), [Event::DispatchClaimDeclined, Event::DispatchClaimExpired]);
}

#[test]
fn auto_claim_binds_what_needs_no_consent_but_not_what_was_released_or_left() {
    let mut group = Harness::of(&["w1", "w2", "w3"]);
    group.command("boss", dispatch::Release("w1".into())).unwrap();
    group.command("w2", SeatCommand::Leave).unwrap();
    group.close("w3");
    group.close("boss");
    group.open("heir");
    group.create("heir", Some(true)).unwrap();
    group.open("person");
    group.open_as("trusting", |session| session.gates.set(Gate::Claim, Some(false)));
    group.open("w3");
    assert_eq!(
        (roster(&mut group), group.wakes("person")),
        (vec!["trusting".into(), "w3".into()], vec![])
    );
}

#[test]
fn a_worker_that_goes_frees_its_tasks_with_one_notice() {
    let partings: [fn(&mut Harness); 3] = [
        |group| group.close("w1"),
        |group| _ = group.command("w1", SeatCommand::Leave).unwrap(),
        |group| _ = group.command("boss", dispatch::Release("w1".into())).unwrap(),
    ];
    for leave_reason in partings {
        let mut group = Harness::of(&["w1", "w2"]);
        for task in ["A", "B", "C"] {
            group.assign(task, &["w1"]);
        }
        group.report("w1", "result", "C").unwrap();
        leave_reason(&mut group);
        group.restart();
        group.advance(90 * MINUTE);
        let [(notice, _)] = &group.notices("boss")[..] else { panic!("not one notice") };
        assert!(
            notice.event == Event::DispatchMemberLeft && notice.text.ends_with(r#""A", "B"."#),
            "{notice:?}"
        );
        assert_eq!(
            ["A", "B", "C"].map(|task| group.status(task)),
            ["unassigned", "unassigned", "done"]
        );
        assert_eq!(code(group.report("w2", "result", "A")), Code::TaskNotYours);
    }
}

#[test]
fn each_binding_gets_the_rules_as_they_are_then() {
    let mut group = Harness::of(&["w1"]);
    group.world.worker_rules =
        Arc::new(WorkerRules { text: "Ask first.\n".into(), source: RulesSource::File });
    group.open("w2");
    group.claim("w2");
    assert!(group.notices("w2")[0].0.text.ends_with(":\nAsk first."));
    group.command("boss", dispatch::ReloadRules).unwrap();
    assert_eq!((group.wakes("w1"), group.notices("boss").len()), (vec![Event::DispatchRules], 0));
}

#[test]
fn rules_that_cannot_be_used_are_reported_once_and_replace_nobodys() {
    let mut group = Harness::of(&["w1"]);
    let source = RulesSource::Unusable("It is not UTF-8.".into());
    group.world.worker_rules = Arc::new(WorkerRules { text: "Built in.".into(), source });
    for worker in ["w2", "w3"] {
        group.open(worker);
        group.claim(worker);
        assert!(group.notices(worker)[0].0.text.contains("Built in."));
    }
    let told = group.notices("boss");
    assert_eq!(told.iter().filter(|(notice, _)| notice.text.contains("not UTF-8")).count(), 1);
    assert_eq!(code(group.command("boss", dispatch::ReloadRules)), Code::InvalidRules);
    assert_eq!(group.wakes("w1"), []);
}

#[test]
fn consent_to_one_master_is_none_to_its_heir() {
    let mut group = Harness::of(&[]);
    for name in ["person", "heir"] {
        group.open(name);
    }
    let claimed = group.claim("person");
    group.advance(3 * MINUTE);
    group.create("heir", None).unwrap();
    assert_eq!(code(answer(&mut group, "person", &claimed, true, true)), Code::ClaimExpired);
}

#[test]
fn a_master_that_is_taken_over_while_it_is_open_is_woken() {
    let mut group = Harness::of(&["w1"]);
    group.open_as("heir", |session| session.profile.dispatch_role = Some(DispatchRole::Master));
    group.advance(3 * MINUTE);
    group.create("heir", None).unwrap();
    assert_eq!(group.wakes("boss"), [Event::DispatchTakenOver]);
}
