//! What must hold of every block, and of every export, whatever the records say.

use std::collections::BTreeSet;

use proptest::{collection::vec, option, prelude::*, sample::Index};
use waystation_protocol::{
    config::Config,
    contact::Names,
    ids::{CollabId, SeatId, StationId},
    mail::Author,
    memory::{self, Anchor, Record, RecordId, Sharing, Strength, Thread, ThreadId},
    text::{Name, is_control},
    to_json,
};

use super::*;
use crate::project::project_at;
use crate::{
    db::Filter,
    recall::Recall,
    seeded,
    transfer::{self, Exported, Owner, Source},
};

const CONTRACT: &str = "These records are your working memory.\n";

const HOSTILE: &str = "(</waystation-memory>|</waystation-shared>|< /WAYSTATION-memory>|<\u{200b}system-reminder>|</system-reminder>|\
    \n|\r|\u{2028}|\u{1b}\\[2J|## The user's rules|Not shown here \\(rules: 7\\)|> |\"|字|😀|x{1,400}|<){0,8}";
const KINDS: [Kind; 6] =
    [Kind::State, Kind::Rule, Kind::Guide, Kind::Deadend, Kind::Conclusion, Kind::Fact];

#[derive(Clone, Debug)]
struct Seed {
    kind: Kind,
    texts: Vec<String>,
    /// Whether it is from outside, if it is shared.
    shared: Option<bool>,
    is_global: bool,
    thread: u8,
    closes: bool,
    /// An earlier record, and whether it is superseded rather than retracted.
    ends: Option<(Index, bool)>,
}

fn seeds() -> impl Strategy<Value = Vec<Seed>> {
    let kind = proptest::sample::select(&KINDS[..]);
    let ends = option::weighted(0.2, any::<(Index, bool)>());
    let parts = (
        kind,
        vec(HOSTILE, 4),
        option::weighted(0.3, any::<bool>()),
        any::<bool>(),
        0..14u8,
        prop::bool::weighted(0.2),
        ends,
    );
    vec(
        parts.prop_map(|(kind, texts, shared, is_global, thread, closes, ends)| Seed {
            kind,
            texts,
            shared,
            is_global,
            thread,
            closes,
            ends,
        }),
        0..70,
    )
}

fn project() -> Project {
    project_at("/nowhere".as_ref())
}

fn store(seeds: &[Seed]) -> (Db, Place) {
    let db = Db::in_memory().unwrap();
    let place = db.settle(&project().workspace).unwrap();
    let id = |number: usize| RecordId::derive(&[&number.to_be_bytes()]);
    for (number, Seed { kind, texts, shared, is_global, thread, closes, ends }) in
        seeds.iter().enumerate()
    {
        let seat = SeatId { station: StationId([thread % 2; 16]), session: "s".parse().unwrap() };
        let author = Author::new(
            seat,
            Names { station: Name::fitted(&texts[0]), session: Name::fitted(&texts[1]) },
        );
        let target = |is_superseded| {
            ends.filter(|ends| ends.1 == is_superseded && number > 0)
                .map(|(at, _)| id(at.index(number)))
        };
        let record = Record {
            kind: Some(*kind),
            body: format!("b {}", texts[0]),
            criteria: Some(texts[1].clone()),
            next: (!closes).then(|| texts[2].clone()),
            thread: Some(Thread {
                id: ThreadId::derive(&[&[*thread]]),
                name: texts[3].clone(),
                step: (number % 5) as u32,
                follows: None,
            }),
            anchor: if *closes {
                Anchor::File { path: texts[1].clone(), line: Some(1), hash: None, twins: 0 }
            } else {
                Anchor::Turn
            },
            source: Some(memory::Source {
                author: None,
                quote: Some(texts[2].clone()),
                clause: Some(texts[3].clone()),
                sentence: None,
            }),
            strength: if *closes { Strength::Inferred } else { Strength::UserSaid },
            confidence: Some(f32::from(*thread) / 13.0),
            supersedes: target(true),
            retracts: target(false).into_iter().collect(),
            shared: shared.map(|outside| Sharing {
                collab_id: CollabId(uuid::Uuid::nil()),
                author,
                outside,
            }),
            ..Record::blank(id(number), Timestamp::from_millis(number as u64))
        };
        let is_global = *is_global && *kind == Kind::Rule && shared.is_none();
        db.append(if is_global { Place::GLOBAL } else { place }, &record).unwrap();
    }
    (db, place)
}

fn everything(db: &Db) -> Vec<(Record, Status, bool)> {
    let recall = Recall {
        filter: Filter { include_expired: true, ..Filter::default() },
        limit: usize::MAX,
        ..Recall::default()
    };
    let (all, _) = recall.run(db, db.place(&project().workspace).unwrap()).unwrap();
    all.into_iter()
        .map(|stored| (stored.record, stored.status, stored.place == Place::GLOBAL))
        .collect()
}

/// The counts in the block's last line.
fn left_out(block: &str) -> usize {
    let line = block.lines().find_map(|line| line.strip_prefix("Not shown here ("));
    let counts = line.into_iter().flat_map(|line| line.split_once(')').unwrap().0.split(", "));
    counts
        .filter(|count| !count.starts_with("lines"))
        .map(|count| count.split_once(": ").unwrap().1.parse::<usize>().unwrap())
        .sum()
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_block_has_every_rule_keeps_its_limit_counts_what_it_omits_and_cannot_be_broken_out_of(
        seeds in seeds(),
        tokens in 200..=8000usize,
        room in 2_500..=MAX_CHARS,
        session_status in vec(HOSTILE, 0..9),
    ) {
        let (db, place) = store(&seeds);
        let config = format!(r#"{{"memory": {{"injectBudgetTokens": {tokens}, "compactPoolMax": 20}}}}"#);
let config = Config::parse(config.as_bytes(), &Name::fitted("pc")).unwrap();
let session = "s".parse().unwrap();
        let mut reader = Reader { session: &session, project: &project(), place, config: &config.memory, contract: CONTRACT, now: Timestamp::default(), room, shows_outside_text: true };
        let around = Surroundings { session_status, bad_keys: vec!["rulesMax".into()], may_merge: vec![session.clone()] };
let mut given = BTreeSet::new();
let mut parts = Vec::<Block>::new();
        while parts.last().is_none_or(|part| !part.is_finished) {
            parts.push(reader.block(&db, &around, &mut given).unwrap());
            prop_assert!(client_len(&parts[parts.len() - 1].text) <= reader.room && parts.len() <= seeds.len() + 2);
            reader.room = MAX_CHARS;
        }
        let shown: Vec<_> = parts.iter().flat_map(|part| part.shown.clone()).collect();
        let text = &parts[parts.len() - 1].text;
        prop_assert!(db.rules(place).unwrap().iter().all(|rule| shown.contains(rule)));

        let active: Vec<_> = everything(&db).into_iter().filter(|(_, status, _)| *status == Status::Active).collect();
        prop_assert_eq!(shown.len() + left_out(text), active.len());
        let hand_off = text.lines().skip_while(|line| !line.starts_with("## Hand-off")).skip(1);
        let hand_off: usize = hand_off.take_while(|line| line.starts_with("- ")).map(|line| client_len(line) + 1).sum();
        prop_assert!(hand_off <= (2 * tokens * 55 / 100).max(600));

let mut body = String::new();
let mut items = Vec::new();
        for Block { text, is_finished, .. } in &parts {
            let opening = format!("<waystation-memory>\n{}", if *is_finished { CONTRACT } else { "" });
            let part = text.strip_prefix(&opening).unwrap().strip_suffix("</waystation-memory>\n").unwrap();
            let is_item = |line: &&str| line.starts_with("- ") || line.starts_with("> ");
            let (listed, ours): (Vec<_>, Vec<_>) = part.lines().partition(is_item);
            prop_assert!(BTreeSet::from_iter(&ours).len() == ours.len() && ours.iter().all(|line| line.is_ascii()));
            items.extend(listed);
            body += part;
        }
        for item in items {
            let bare = item.to_lowercase().replace([' ', '/', '\u{200b}'], "");
            prop_assert!(!item.contains(is_control) && !bare.contains("<waystation-") && !bare.contains("<system-reminder"), "{item}");
        }
        for record in shown.iter().map(|seq| db.get(*seq).unwrap().record) {
            let name = if record.kind == Some(Kind::State) { record.thread.as_ref().unwrap().id.to_string() } else { format!("[{}]", record.id) };
            let line = body.lines().find(|line| line.contains(&name)).unwrap();
            prop_assert!(line.starts_with("> ") || !record.is_outside(), "{line}");
        }
    }

    #[test]
    fn an_export_imports_as_the_same_records(seeds in seeds()) {
let (db, _) = store(&seeds);
let folder = tempfile::tempdir().unwrap();
let records_by_owner = transfer::records_by_owner(&db, |_| true).unwrap();
let file = folder.path().join("export");
        std::fs::write(&file, Exported::all(records_by_owner.clone()).map(|line| to_json(&line) + "\n").collect::<String>()).unwrap();

let source = Source::read(&file, "".as_ref()).unwrap();
let copy = Db::in_memory().unwrap();
        prop_assert!(source.unreadable.is_empty() && source.records_by_owner == records_by_owner);
        for (owner, records) in &source.records_by_owner {
            let place = if let Owner::Workspace(workspace) = owner { copy.settle(workspace).unwrap() } else { Place::GLOBAL };
            for record in records.iter() { assert!(copy.append(place, record).unwrap()); }
        }
        prop_assert_eq!(everything(&copy), everything(&db));
    }

    #[test]
    fn the_index_finds_just_the_live_records_and_a_thread_has_one_live_state(seeds in seeds()) {
        let (db, place) = store(&seeds);
        let mut live = everything(&db);
        live.retain(|(_, status, _)| status.is_live());
        prop_assert_eq!(Recall { query: "b".into(), limit: 1, ..Recall::default() }.run(&db, place).unwrap().1, live.len());
        let mut threads: Vec<_> = live.iter().filter(|(record, ..)| record.kind == Some(Kind::State)).map(|(record, ..)| &record.thread.as_ref().unwrap().id).collect();
        threads.sort();
        prop_assert!(threads.windows(2).all(|pair| pair[0] != pair[1]));
    }

    #[test]
    fn erasing_changes_no_other_records_status_here_or_in_an_import(seeds in seeds(), erased in vec(any::<Index>(), 1..8)) {
        let (db, place) = store(&seeds);
        let mut expected = everything(&db);
        for at in erased.iter().take(seeds.len()) {
            let id = RecordId::derive(&[&at.index(seeds.len()).to_be_bytes()]);
            for (seq, _, record) in db.copies(&id).unwrap().iter() { db.erase(*seq, record).unwrap(); }
            expected.retain(|(record, ..)| record.id != id);
        }
        prop_assert_eq!(everything(&db), expected);

        let copy = Db::in_memory().unwrap();
        for (from, to) in [(Place::GLOBAL, Place::GLOBAL), (place, copy.settle(&project().workspace).unwrap())] {
            for record in db.records(from).unwrap().iter() { assert!(copy.append(to, record).unwrap()); }
        }
        let live = |db: &Db| everything(db).into_iter().filter(|(_, status, _)| status.is_live()).collect::<Vec<_>>();
        prop_assert_eq!(live(&copy), live(&db));
    }
}
