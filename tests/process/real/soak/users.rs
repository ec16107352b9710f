//! One person's sessions on three paired stations: their direct mail, their questions and their memory.

use std::collections::BTreeMap;

use rand::random_range;
use serde_json::{Value, json};

use crate::support::{Session, Station, eventually, outcome, pair_stations, text, until};

const NAMES: [&str; 3] = ["ann", "bo", "cy"];

pub struct Users {
    /// One on each station, in its clone of the project.
    sessions: [Session; 3],
    /// The direct mail so far, by sender and receiver.
    mail: BTreeMap<(usize, usize), Mail>,
    /// The session that has asked the open question, and the ask's id.
    question: Option<(usize, String)>,
    /// The answers that each session is owed, in order.
    answers: [Vec<String>; 3],
    facts: Vec<String>,
}

struct Mail {
    conversation: Value,
    texts: Vec<String>,
}

/// One of the other two stations.
fn another(station: usize) -> usize {
    let step: usize = random_range(1..NAMES.len());
    (station + step) % NAMES.len()
}

fn open_session(station: &Station, name: &str) -> Session {
    let id = uuid::Uuid::new_v4().to_string();
    let mut bridge = station.command();
    bridge.current_dir(station.home().join("app"));
    bridge.env("WAYSTATION_SESSION_ID", &id).env("WAYSTATION_SESSION_NAME", name);
    let session = Session::start(station, bridge, "plain", name, &id);
    // A station fetches the records of only those projects that it has opened.
    session.recall(json!({}));
    session
}

/// The bodies of the project's records on this station, sorted.
fn stored_facts(station: &Station) -> Vec<String> {
    let mut export = station.command();
    export.current_dir(station.home().join("app")).args(["memory", "export"]);
    let (code, printed) = outcome(&mut export);
    assert_eq!(code, 0, "{printed}");
    let lines = printed.lines().flat_map(serde_json::from_str::<Value>);
    let mut bodies: Vec<_> = lines.map(|line| text(&line["record"]["body"]).to_owned()).collect();
    bodies.sort();
    bodies
}

impl Users {
    /// Pairs the stations, and has each session write to each other.
    pub fn pair(stations: &[Station; 3]) -> Self {
        let sessions = [0, 1, 2].map(|at| open_session(&stations[at], NAMES[at]));
        let mut mail = BTreeMap::new();
        for (first, second) in [(0, 1), (0, 2), (1, 2)] {
            pair_stations(&stations[first], &stations[second]);
            for (from, to) in [(second, first), (first, second)] {
                let words = format!("{} #0", NAMES[from]);
                let conversation = sessions[from].write_to(NAMES[to], &words)["collabId"].take();
                mail.insert((from, to), Mail { conversation, texts: vec![words] });
            }
        }
        Self { sessions, mail, question: None, answers: Default::default(), facts: Vec::new() }
    }

    /// Each session writes to another, unless its station is the `absent` one.
    pub fn write(&mut self, absent: Option<usize>) {
        for (from, sender) in self.sessions.iter().enumerate() {
            if Some(from) != absent {
                let mail = self.mail.get_mut(&(from, another(from))).unwrap();
                let words = format!("{} #{}", sender.name, mail.texts.len());
                sender.send(&mail.conversation, &words);
                mail.texts.push(words);
            }
        }
    }

    /// Tries to answer the open question. If none is open then, a session asks the next.
    pub fn answer_and_ask(&mut self) {
        if self.try_to_answer() {
            let asker = random_range(0..NAMES.len());
            let asked = self.sessions[asker].write_to("user", "May I go on?");
            self.question = Some((asker, text(&asked["askId"]).to_owned()));
        }
    }

    /// Answers from another station than the ask's home. Returns whether no question is left open.
    fn try_to_answer(&mut self) -> bool {
        let Some((asker, id)) = self.question.clone() else { return true };
        let words = format!("Yes to {id}");
        let mut answer = self.sessions[another(asker)].station.command();
        let (code, told) = outcome(answer.args(["answer", id.as_str(), words.as_str()]));
        // An earlier try may have taken effect without being confirmed.
        if code == 0 || told.contains("was answered from") {
            self.answers[asker].push(words);
            self.question = None;
        }
        self.question.is_none()
    }

    pub fn remember(&mut self) {
        let body = format!("The soak has fact {:05}", self.facts.len());
        let writer = random_range(0..NAMES.len());
        self.sessions[writer].remember(json!([{"kind": "fact", "body": body}]));
        self.facts.push(body);
    }

    /// Each message and answer has come once and in order, and each station has each record once.
    pub fn assert_settled(&mut self) {
        for ((from, to), mail) in &self.mail {
            let prefix = format!("{} #", NAMES[*from]);
            let arrived = eventually("all direct mail has come", || {
                let mut texts = self.sessions[*to].texts();
                texts.retain(|words| words.starts_with(&prefix));
                if texts.len() >= mail.texts.len() { Some(texts) } else { None }
            });
            assert_eq!(arrived, mail.texts);
        }

        until("the last question is answered", || self.try_to_answer());
        for (session, answers) in self.sessions.iter().zip(&self.answers) {
            let notices = session.notices("user-message");
            assert_eq!(notices.len(), answers.len(), "{} has {notices:?}", session.name);
            for (notice, words) in notices.iter().zip(answers) {
                assert!(notice.to_string().contains(words), "{notice} lacks {words:?}");
            }
            until("no question is listed", || {
                session.station.asks().iter().all(|ask| ask["kind"] != "question")
            });
        }

        for session in &self.sessions {
            let stored = eventually("all records have come", || {
                let stored = stored_facts(&session.station);
                if stored.len() >= self.facts.len() { Some(stored) } else { None }
            });
            assert_eq!(stored, self.facts);
        }
    }
}
