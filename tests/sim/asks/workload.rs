//! Sessions ask, hooks wait, and the person answers from every station, often from a list that is out of date.

use std::{cell::RefCell, time::Duration};

use tokio::time::{Instant, sleep, timeout};
use waystation_protocol::{
    admin::{Admin, AdminAnswer},
    ask::{Answer, AnswerKind, Ask, Closing, Matter, PermissionRequest, ToolUse},
    error::Code,
    ids::{Nonce, StationId},
    ipc::{ToClient, ToCore},
    order::Order,
    person::Interface,
    text::Line,
};

use crate::{
    messages::GatewayMsg,
    net::Channel,
    sim::{FAULT_PHASE, agent::Agent, cluster::Cluster, station::Station},
};

#[derive(Default)]
pub struct Record {
    /// The questions whose sends have succeeded.
    pub questions: RefCell<Vec<(StationId, String)>>,
    /// Each station that has listed an ask, with the ask's home.
    pub sightings: RefCell<Vec<(StationId, StationId)>>,
    pub answers: RefCell<Vec<Given>>,
    /// What each hook was told.
    pub decisions: RefCell<Vec<(String, Closing)>>,
}

pub struct Given {
    /// The ask's `subject`.
    pub to: String,
    pub answer: Answer,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Taken,
    Refused,
    Unknown,
}

/// The text that is unique to an ask in this run. A power cut may give a permission request a new id.
pub fn subject(ask: &Ask) -> String {
    match (&ask.content.matter, &ask.content.words) {
        (Matter::Permission(tool_use), _) => tool_use.tool.to_string(),
        (_, words) => words.as_ref().unwrap().as_str().into(),
    }
}

/// One frame and its answer, as a command or a hook has them. None if the core is down or goes down.
async fn exchange(station: &Station, frame: ToCore) -> Option<ToClient> {
    station.clock.awake().await;
    let (ours, theirs) = tokio::io::duplex(1 << 20);
    station.hub.load_full()?.gateway.tell(GatewayMsg::Serve(Channel::new(Box::new(theirs))));
    let mut core = Channel::new(Box::new(ours));
    core.send(&frame).await.ok()?;
    core.expect().await.ok()
}

pub async fn listed(station: &Station) -> Option<Vec<Ask>> {
    match exchange(station, ToCore::Admin { request: Admin::Console { known: Default::default() } })
        .await?
    {
        ToClient::Admin { answer: AdminAnswer::Console(console) } => Some(console.asks),
        _ => None,
    }
}

pub async fn ask(agent: &Agent, cluster: &Cluster, record: &Record) {
    let began = Instant::now();
    while began.elapsed() < FAULT_PHASE {
        let text = agent.next_text();
        let question =
            serde_json::json!({"to": "user", "text": text, "waitMs": agent.rng.between(0, 2_000)});
        if agent
            .call(&cluster.trace, "ws_send_message", question)
            .await
            .is_some_and(|it| it["ok"] == true)
        {
            record.questions.borrow_mut().push((agent.client.station.id, text));
        }
        sleep(agent.rng.millis(200, 3_000)).await;
    }
}

/// A worker's hooks, one after the other. Each asks every next core until it is told.
pub async fn request(agent: &Agent, cluster: &Cluster, record: &Record) {
    let rng = cluster.rng.fork();
    let began = Instant::now();
    while began.elapsed() < FAULT_PHASE {
        let tool = format!("tool of {}", agent.next_text());
        let deadline = Instant::now() + rng.millis(100, 6_000);
        let id = Nonce(rng.bytes());
        let closing = loop {
            let request = PermissionRequest {
                id,
                session: agent.client.id.clone(),
                hook_key: None,
                tool_use: ToolUse {
                    tool: Line::fitted(&tool),
                    input: None,
                    folder: None,
                    needs_own_dialog: false,
                },
                has_dialog: false,
                patience_ms: Some(
                    deadline.saturating_duration_since(Instant::now()).as_millis() as u64
                ),
            };
            let told = timeout(
                Duration::from_secs(60),
                exchange(&agent.client.station, ToCore::Permission(request)),
            );
            match told.await.expect("a hook is told or cut off") {
                Some(ToClient::Permission { closing }) => break closing,
                _ => sleep(Duration::from_millis(200)).await,
            }
        };
        cluster.trace.note(format!("{tool}: {closing:?}"));
        record.decisions.borrow_mut().push((tool, closing));
        sleep(rng.millis(200, 3_000)).await;
    }
}

pub async fn answer(station: &Station, cluster: &Cluster, record: &Record) {
    let rng = cluster.rng.fork();
    let mut seen: Vec<Ask> = Vec::new();
    let began = Instant::now();
    while began.elapsed() < FAULT_PHASE {
        sleep(rng.millis(50, 600)).await;
        for ask in listed(station).await.unwrap_or_default() {
            record.sightings.borrow_mut().push((station.id, ask.home));
            seen.retain(|earlier| earlier.id != ask.id);
            seen.push(ask);
        }
        if seen.is_empty() {
            continue;
        }

        let ask = rng.pick(&seen[seen.len().saturating_sub(6)..]);
        let words = format!("answer {} from {}", record.answers.borrow().len(), station.name())
            .try_into()
            .ok();
        let answer = match ask.content.matter {
            Matter::Permission(_) if rng.chance(0.5) => {
                Answer { kind: AnswerKind::Allow, text: None }
            }
            Matter::Permission(_) => Answer { kind: AnswerKind::Deny, text: words },
            _ => Answer { kind: AnswerKind::Text, text: words },
        };
        let order = Order::Answer(ask.id, answer.clone());
        let request = Admin::Order { station: None, interface: Interface::Command, order };
        let reply = exchange(station, ToCore::Admin { request }).await;
        let outcome = match &reply {
            Some(ToClient::Admin { .. }) => Outcome::Taken,
            Some(ToClient::Refused { failure })
                if matches!(failure.code, Code::AskClosed | Code::AskNotFound) =>
            {
                Outcome::Refused
            }
            _ => Outcome::Unknown,
        };
        cluster.trace.note(format!(
            "{} answers {} with {answer:?}: {reply:?}",
            station.name(),
            subject(ask)
        ));
        record.answers.borrow_mut().push(Given { to: subject(ask), answer, outcome });
    }
}
