//! Who becomes a worker, and what happens when one goes.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    MINUTE,
    crew::{Crew, code},
};
use crate::{
    collab::{Command, Denial, Outcome},
    dispatch::{Answer, Order},
    protocol::{
        consent::{Consent, Gate},
        error::Code,
        notice::Event,
        session::{Attendance, Duty, Presence},
        workspace::Project,
    },
};

fn answer(
    crew: &mut Crew,
    name: &str,
    claimed: &Value,
    approve: bool,
    has_consent: bool,
) -> Result<Outcome, Denial> {
    let claim = claimed["claimId"].as_str().unwrap().parse().unwrap();
    let consent = has_consent.then_some(Consent::AcceptClaim(claim));
    crew.unheard(name, Command::Dispatch(Order::Approve { claim, approve }), consent)
}

fn roster(crew: &mut Crew) -> Vec<Value> {
    crew.overview("boss")["slaves"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["name"].clone())
        .collect()
}

#[test]
fn masters_headless_strays_and_other_masters_workers_cannot_be_claimed() {
    let mut crew = Crew::of(&[]);
    crew.open("heir");
    crew.open_as("script", |session| session.profile.attendance = Attendance::Headless);
    crew.open_as("w1", |session| session.profile.duty = Some(Duty::Worker(Some("heir".into()))));
    crew.open_as("w2", |session| session.profile.duty = Some(Duty::Worker(Some("boss".into()))));
    crew.turn("w3", Presence::Away);
    let codes = ["boss", "heir", "script", "w1", "w3", "nobody"]
        .map(|name| crew.claim(name)["code"].take());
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
    assert_eq!(crew.claim("w2")["status"], "bound");
    assert_eq!(code(crew.order("w2", Order::Scan(Vec::new()))), Code::DispatchMasterRequired);
}

#[test]
fn a_persons_session_is_bound_only_with_their_consent() {
    let mut crew = Crew::of(&["w1"]);
    crew.open("person");
    let claimed = crew.claim("person");
    assert_eq!(
        (crew.claim("person"), crew.wakes("person")),
        (claimed.clone(), vec![Event::DispatchClaim])
    );
    assert_eq!(code(answer(&mut crew, "boss", &claimed, true, true)), Code::ClaimNotYours);
    assert!(matches!(
        answer(&mut crew, "person", &claimed, true, false),
        Err(Denial::NeedsConsent { .. })
    ));
    crew.restart();
    assert_eq!(roster(&mut crew), ["w1"]);
    answer(&mut crew, "person", &claimed, true, true).unwrap();
    assert_eq!((roster(&mut crew).len(), crew.wakes("person")), (2, vec![Event::DispatchBound]));
    assert!(answer(&mut crew, "person", &claimed, true, false).is_ok(), "repeating is harmless");
    crew.command("person", Command::Leave).unwrap();
    assert_eq!(code(answer(&mut crew, "person", &claimed, true, true)), Code::ClaimNotFound);
}

#[test]
fn a_claim_is_declined_without_a_token_or_expires_after_ten_minutes() {
    let mut crew = Crew::of(&[]);
    crew.open("person");
    let declined = crew.claim("person");
    answer(&mut crew, "person", &declined, false, false).unwrap();
    assert_eq!(code(answer(&mut crew, "person", &declined, true, true)), Code::ClaimNotFound);
    let ignored = crew.claim("person");
    crew.advance(10 * MINUTE);
    assert_eq!(code(answer(&mut crew, "person", &ignored, true, true)), Code::ClaimExpired);
    assert_eq!(crew.wakes("boss"), [Event::DispatchClaimDeclined, Event::DispatchClaimExpired]);
}

#[test]
fn auto_claim_binds_what_needs_no_consent_but_not_what_was_released_or_left() {
    let mut crew = Crew::of(&["w1", "w2", "w3"]);
    crew.order("boss", Order::Release("w1".into())).unwrap();
    crew.command("w2", Command::Leave).unwrap();
    crew.close("w3");
    crew.close("boss");
    crew.open("heir");
    crew.create("heir", Some(true)).unwrap();
    crew.open("person");
    crew.open_as("trusting", |session| session.gates.set(Gate::Claim, Some(false)));
    crew.open("w3");
    assert_eq!(
        (roster(&mut crew), crew.wakes("person")),
        (vec!["trusting".into(), "w3".into()], vec![])
    );
}

#[test]
fn a_worker_that_goes_frees_its_tasks_with_one_notice() {
    let partings: [fn(&mut Crew); 3] = [
        |crew| crew.close("w1"),
        |crew| _ = crew.command("w1", Command::Leave).unwrap(),
        |crew| _ = crew.order("boss", Order::Release("w1".into())).unwrap(),
    ];
    for parting in partings {
        let mut crew = Crew::of(&["w1", "w2"]);
        ["A", "B", "C"].into_iter().for_each(|task| crew.assign(task, &["w1"]));
        crew.report("w1", "result", "C").unwrap();
        parting(&mut crew);
        crew.restart();
        crew.advance(90 * MINUTE);
        let [(notice, _)] = &crew.notices("boss")[..] else { panic!("not one notice") };
        assert!(
            notice.event == Event::DispatchMemberLeft && notice.text.ends_with(r#""A", "B"."#),
            "{notice:?}"
        );
        assert_eq!(
            ["A", "B", "C"].map(|task| crew.status(task)),
            ["unassigned", "unassigned", "done"]
        );
        assert_eq!(code(crew.report("w2", "result", "A")), Code::TaskNotYours);
    }
}

#[test]
fn rules_are_read_at_each_binding_however_they_were_saved() {
    let typed = "\u{feff}不要推送。\r\nAsk first.\r\n";
    for bytes in
        [typed.into(), typed.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()]
    {
        let mut crew = Crew::of(&["w1"]);
        crew.world.rules_file = Arc::new(move || Ok(bytes.clone()));
        crew.open("w2");
        crew.claim("w2");
        assert!(crew.notices("w2")[0].0.text.ends_with(":\n不要推送。\nAsk first."));
        crew.order("boss", Order::ReloadRules).unwrap();
        assert_eq!((crew.wakes("w1"), crew.notices("boss").len()), (vec![Event::DispatchRules], 0));
    }
}

#[test]
fn rules_that_cannot_be_used_are_reported_once_and_replace_nobodys() {
    for (bytes, cause) in
        [(b"\xca\xe9".to_vec(), "not UTF-8"), (vec![b'x'; 16_001], "16001 characters")]
    {
        let mut crew = Crew::of(&["w1"]);
        crew.world.rules_file = Arc::new(move || Ok(bytes.clone()));
        for worker in ["w2", "w3"] {
            crew.open(worker);
            crew.claim(worker);
            assert!(crew.notices(worker)[0].0.text.contains("Send no thanks"));
        }
        let told = json!(
            crew.notices("boss").into_iter().map(|(notice, _)| notice.text).collect::<Vec<_>>()
        );
        assert_eq!(told.to_string().matches(cause).count(), 1, "{told}");
        assert_eq!(
            (code(crew.order("boss", Order::ReloadRules)), crew.wakes("w1")),
            (Code::InvalidRules, vec![])
        );
    }
}

#[test]
fn consent_to_one_master_is_none_to_its_heir() {
    let mut crew = Crew::of(&[]);
    ["person", "heir"].into_iter().for_each(|name| crew.open(name));
    let claimed = crew.claim("person");
    crew.advance(3 * MINUTE);
    crew.create("heir", None).unwrap();
    assert_eq!(code(answer(&mut crew, "person", &claimed, true, true)), Code::ClaimExpired);
}

#[test]
fn only_a_master_of_the_same_project_takes_over_from_one_that_is_open() {
    let led_from = |heirs_folder: &str| {
        let mut crew = Crew::of(&["w1"]);
        for (name, folder) in [("boss", "/no/such/shop"), ("heir", heirs_folder)] {
            let project = Arc::new(Project::at(folder.as_ref()));
            crew.open_as(name, |session| session.profile.project = Some(project));
        }
        crew.advance(3 * MINUTE);
        crew
    };
    let mut crew = led_from("/no/such/shop");
    crew.create("heir", None).unwrap();
    assert_eq!(crew.wakes("boss"), [Event::DispatchTakenOver]);

    let mut crew = led_from("/no/such/blog");
    assert_eq!(code(crew.create("heir", None)), Code::DispatchMasterActive);
    crew.close("boss");
    crew.restart();
    let Ok(Outcome::Dispatch(Answer::Created { warning, .. })) = crew.create("heir", None) else {
        panic!("no takeover")
    };
    assert!(warning.unwrap().contains("shop"));
}
