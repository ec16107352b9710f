//! What a command or the viewer on this station is told, and where its orders go.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use waystation_protocol::{
    admin::{Console, EraseTarget, MemoryCommand, PairedStation, StationSessions},
    ask::MAX_INPUT_BYTES,
    error::{Code, Failure},
    ids::{AskId, CallId, StationId},
    ipc::MAX_FRAME_BYTES,
    memory_write::Written,
    order::{Order, OrderCall, OrderReply},
    person::{ActedFrom, Action, Interface, Verb},
    query::{PeerQuery, Response},
    to_json,
    workspace::Project,
};
use waystation_rules::world::LinkState;

use super::orders;
use crate::{
    hub::Hub,
    memory::commands,
    messages::{AsksMsg, PeersMsg, SupervisorMsg},
    peer,
};

/// An answer stops taking asks once they fill this much. The last one and the sessions have the rest.
const ASK_BYTES: usize = MAX_FRAME_BYTES / 4;
const _: () = assert!(ASK_BYTES + 2 * MAX_INPUT_BYTES < MAX_FRAME_BYTES);

pub fn console(hub: &Hub, known: &BTreeSet<AskId>) -> Console {
    let world = hub.world();
    let paired = hub.directory.paired();
    let open = hub.directory.asks.load();
    if !paired.is_empty() || !open.is_empty() {
        hub.supervisor.tell(SupervisorMsg::Watched);
    }

    let own = world.sessions.iter().map(|(id, session)| session.card(id)).collect();
    let mut sessions = vec![StationSessions { station: hub.id, sessions: own }];
    for (id, link) in world.links.iter().filter(|(_, link)| link.state == LinkState::Up) {
        sessions.push(StationSessions { station: *id, sessions: link.sessions.clone() });
    }

    let mut asks = Vec::new();
    let mut bytes = 0;
    for ask in open.iter().filter(|ask| !known.contains(&ask.id)) {
        if bytes > ASK_BYTES {
            break;
        }
        bytes += to_json(ask).len();
        asks.push((**ask).clone());
    }

    let describe = |instance_id| {
        let name = world.stations.get(&instance_id)?.name.clone();
        Some(PairedStation {
            instance_id,
            name,
            is_linked: world.link(instance_id) == LinkState::Up,
        })
    };
    let paired = paired.into_iter().filter_map(describe).collect();
    Console { sessions, open: open.iter().map(|ask| ask.id).collect(), asks, paired }
}

/// A core that has only just started has no links yet, so it would list none of the others' asks.
pub async fn refresh(hub: &Hub) -> Result<(), Failure> {
    join_all(hub.directory.paired().into_iter().map(|station| peer::meet(hub, station))).await;
    hub.peers.ask_with_retry(hub.time(), PeersMsg::CatchUp).await?;
    Ok(hub.asks.ask_with_retry(hub.time(), AsksMsg::Refresh).await?)
}

fn here(hub: &Hub, interface: Interface) -> ActedFrom {
    ActedFrom { instance_id: hub.id, station: hub.config().identity_name.clone(), interface }
}

pub async fn submit(
    hub: &Hub,
    station: Option<StationId>,
    interface: Interface,
    order: Order,
) -> Result<OrderReply, Failure> {
    let call = OrderCall { id: CallId(hub.new_uuid()), interface, order };
    let Order::Answer(id, _) = call.order else {
        return send(hub, station.unwrap_or(hub.id), call).await;
    };
    let listed = hub.directory.asks.load().iter().find(|ask| ask.id == id).map(|ask| ask.home);
    if let Some(home) = station.or(listed) {
        return send(hub, home, call).await;
    }

    // It is not open as far as this station knows. Its home can say who has answered it.
    let mut failure = Code::AskNotFound.because(format!("There is no ask {id}."));
    for station in [hub.id].into_iter().chain(hub.directory.paired()) {
        match send(hub, station, call.clone()).await {
            Err(other) if other.code == Code::AskNotFound => {}
            Err(other) if other.code == Code::StationUnreachable => failure = other,
            outcome => return outcome,
        }
    }
    Err(failure)
}

/// An order is never queued. One that arrived hours later could do what the person no longer wants.
async fn send(hub: &Hub, station: StationId, call: OrderCall) -> Result<OrderReply, Failure> {
    if station == hub.id {
        return orders::carry_out(hub, here(hub, call.interface), call.id, call.order).await;
    }
    let known = hub.directory.stations.get(&station);
    let name = known.map_or_else(|| station.fingerprint(), |known| known.name.quoted());
    let unpaired = || {
        Code::InvalidTargets
            .because(format!("Station {name} is not paired with this one."))
            .hint("Do it there.")
    };
    if !hub.directory.is_paired(station) {
        return Err(unpaired());
    }
    // Only an order that has not left can be said to have done nothing.
    let Some(about) = peer::meet(hub, station).await else {
        return Err(Code::StationUnreachable
            .because(format!("Station {name} does not answer, so nothing was done there.")));
    };

    let id = call.id;
    let reply = match peer::query(hub, station, PeerQuery::Order(call.into())).await {
        Some(Response::Order(reply)) => reply?,
        Some(_) => return Err(unpaired()),
        None => {
            let problem =
                format!("Station {name} has not confirmed it, so it may or may not be done.");
            return Err(Code::StationUnreachable
                .because(problem)
                .hint("Look again once that station is back."));
        }
    };
    if let OrderReply::Done(Action { from, verb, object, .. }) = &reply {
        let from = here(hub, from.interface);
        let action =
            Action::new(hub.time().now(), &from, *verb, &format!("{object} @{}", about.name));
        orders::record(hub, id, action.clone()).await;
        // The ask has left that station's list, and must leave this one's before the person looks.
        if peer::meet(hub, station).await.is_some() {
            let _ = hub.asks.ask(AsksMsg::Refresh).await;
        }
        return Ok(OrderReply::Done(action));
    }
    Ok(reply)
}

/// Carries out a command that writes to the memory, and records it. The record has ids and no text,
/// so it keeps nothing that is erased later.
pub async fn change_memory(
    hub: &Hub,
    project: Project,
    command: MemoryCommand,
    interface: Interface,
) -> Result<Written, Failure> {
    fn listed(ids: impl IntoIterator<Item = impl ToString>) -> String {
        ids.into_iter().map(|id| id.to_string()).collect::<Vec<_>>().join(", ")
    }

    let dir = hub.memory_dir(&project);
    let workspace = project.workspace.key.to_string();
    let written = commands::run(hub, project, command.clone()).await;
    hub.asks.tell(AsksMsg::MemoryChanged(dir));
    let written = written?;

    let (verb, object) = match &command {
        MemoryCommand::Write { .. } if written.accepted.is_empty() => return Ok(written),
        MemoryCommand::Write { drafts, .. } if drafts.iter().all(|draft| draft.kind.is_none()) => {
            (Verb::Retracted, listed(drafts.iter().flat_map(|draft| &draft.retracts)))
        }
        MemoryCommand::Write { .. } => (Verb::Recorded, listed(&written.accepted)),
        MemoryCommand::Forget(EraseTarget::Ids(ids)) => (Verb::Erased, listed(ids)),
        MemoryCommand::Forget(EraseTarget::Matching(_)) => (Verb::Erased, "--matching".into()),
        MemoryCommand::Import { workspace: Some(into), .. } => {
            (Verb::Imported, into.key.to_string())
        }
        MemoryCommand::Import { workspace: None, .. } => (Verb::Imported, "--global".into()),
        MemoryCommand::Move(key) => (Verb::Imported, format!("{workspace} → {key}")),
        MemoryCommand::Sync(_) | MemoryCommand::Reindex | MemoryCommand::Prepare => {
            return Ok(written);
        }
    };
    let action = Action::new(hub.time().now(), &here(hub, interface), verb, &object);
    orders::record(hub, CallId(hub.new_uuid()), action).await;
    Ok(written)
}
