//! Carries out an order of the person's, who is at this station or at a paired one.

use waystation_protocol::{
    ask::NamedCollab,
    error::{Code, Failure},
    ids::{CallId, CollabId, MsgId, SessionCode},
    notice::Event,
    order::{Order, OrderReply, Steering},
    person::{ActedFrom, Action, UserText, Verb},
    session::Wake,
    text::Name,
};
use waystation_rules::{
    collab::Post,
    dispatch::{ReadRows, ReadTask, Steer},
};
use waystation_sqlite::Durability;
use waystation_store::{actions, asks};

use crate::{
    collab,
    hub::Hub,
    messages::{AsksMsg, CollabsMsg, GivenAnswer},
};

pub(super) async fn carry_out(
    hub: &Hub,
    from: ActedFrom,
    call: CallId,
    order: Order,
) -> Result<OrderReply, Failure> {
    let msg_id = MsgId(call.0);
    let (verb, object) = match order {
        Order::Answer(ask, answer) => {
            let given = GivenAnswer { ask, answer, from, call };
            let request = |reply| AsksMsg::Answer(given.clone().into(), reply);
            return hub.asks.ask_with_retry(hub.time(), request).await?.map(OrderReply::Done);
        }
        Order::Write(session, text) => {
            return write(hub, &from, call, session, text).await.map(OrderReply::Done);
        }
        Order::Post(id, text) => {
            let what = "write through a session that is closed, or can bypass permission prompts,";
            let unless_guarded = check_granted(hub, &from, what).err();
            collab::request_as(hub, call, id, (), Post { text, msg_id, unless_guarded }).await?;
            (Verb::Wrote, name_of(hub, id).await?.to_string())
        }
        Order::Steer(id, steering) => {
            let (verb, target) = match &steering {
                Steering::Cancel(task) => (Verb::Cancelled, task.0.to_string()),
                Steering::Retry(task, _) => (Verb::Retried, task.0.to_string()),
                Steering::Accept(task, _) => (Verb::Accepted, task.0.to_string()),
                Steering::Release(seat) => (Verb::Released, seat.session.code().to_string()),
            };
            collab::request_as(hub, call, id, (), Steer { steering, from: from.clone(), msg_id })
                .await?;
            (verb, format!("{target} · {}", name_of(hub, id).await?))
        }
        Order::DismissFailures(id, to) => {
            let object = format!("{} · {}", to.session.code(), name_of(hub, id).await?);
            hub.update(Durability::Synced, move |tx| actions::dismiss_failures(tx, id, &to))
                .await?;
            (Verb::Dismissed, object)
        }
        Order::Groups => {
            let led = hub.directory.led_groups.all();
            let mut groups = collabs(hub).await?;
            groups.retain(|group| led.contains_key(&group.id));
            return Ok(OrderReply::Groups(groups));
        }
        Order::Group(id) => return collab::query(hub, id, ReadRows).await.map(OrderReply::Group),
        Order::Task(id, task) => {
            return Ok(OrderReply::Task(collab::query(hub, id, ReadTask(task)).await?.into()));
        }
        Order::Log(worker) => return log(hub, worker).await,
    };
    let action = Action::new(hub.time().now(), &from, verb, &object);
    record(hub, call, action.clone()).await;
    Ok(OrderReply::Done(action))
}

/// Records what has been done. If that fails it is done all the same, so the person is not told otherwise.
pub(super) async fn record(hub: &Hub, call: CallId, action: Action) {
    if let Err(error) =
        hub.update(Durability::Synced, move |tx| actions::record(tx, call, &action)).await
    {
        tracing::warn!("an action of the person's cannot be recorded: {error}");
    }
}

/// Pairing alone lets a station run nothing here. `what` would, so it needs a grant too.
pub(super) fn check_granted(hub: &Hub, from: &ActedFrom, what: &str) -> Result<(), Failure> {
    let known = hub.directory.stations.get(&from.instance_id);
    if from.instance_id == hub.id || known.is_some_and(|known| !known.grants.is_empty()) {
        return Ok(());
    }
    let here = hub.config().identity_name.quoted();
    let problem = format!("Only a station with the grant dispatch or spawn may {what} on {here}.");
    let command = format!("waystation peer allow {} dispatch", from.instance_id.fingerprint());
    Err(Code::InvalidTargets
        .because(problem)
        .hint(format!("Do it on {here}, or run `{command}` there.")))
}

async fn write(
    hub: &Hub,
    from: &ActedFrom,
    call: CallId,
    code: SessionCode,
    text: UserText,
) -> Result<Action, Failure> {
    let sessions = hub.directory.sessions.all();
    let (id, session) = sessions.iter().find(|(id, _)| id.code() == code).ok_or_else(|| {
        Code::InvalidTargets
            .because(format!("No open session has the code {code}."))
            .hint("It may have closed.")
    })?;
    let name = &session.profile.name;
    if session.profile.wake == Wake::Declined {
        let problem = Code::InvalidTargets
            .because(format!("The session {} takes no messages.", name.quoted()));
        return Err(problem.hint("Its client's crossSessionInbound says so."));
    }
    if session.profile.permissions.is_guarded() {
        check_granted(hub, from, "write to a session that can bypass permission prompts")?;
    }

    let action = Action::new(hub.time().now(), from, Verb::Wrote, name.as_str());
    let recorded = action.clone();
    let id = id.clone();
    let notice = Event::UserMessage.saying(text.as_str());
    // The record is what tells a repeat of this call, so both commit together.
    let stored = hub.update(Durability::Synced, move |tx| {
        if actions::record(tx, call, &recorded)? {
            asks::tell(tx, &id, &notice)?;
        }
        Ok(())
    });
    stored.await?;
    Ok(action)
}

async fn log(hub: &Hub, worker: Name) -> Result<OrderReply, Failure> {
    let wanted = worker.quoted();
    match hub.env.processes.worker_log(worker).await {
        Ok(Some(log)) => Ok(OrderReply::Log(log)),
        Ok(None) => Err(Code::InvalidTargets
            .because(format!("There is no log of a worker called {wanted}."))
            .hint("Only a spawned worker has one, on the station that has run it.")),
        Err(error) => {
            Err(Code::InternalError.because(format!("The log of {wanted} cannot be read: {error}")))
        }
    }
}

async fn collabs(hub: &Hub) -> Result<Vec<NamedCollab>, Failure> {
    let summaries = hub.collabs.ask_with_retry(hub.time(), CollabsMsg::List).await?;
    Ok(summaries
        .iter()
        .map(|summary| NamedCollab { id: summary.id, name: summary.name.clone() })
        .collect())
}

async fn name_of(hub: &Hub, id: CollabId) -> Result<Name, Failure> {
    let found = collab::summary(hub, id).await?;
    Ok(found.map_or_else(|| Name::fitted(&id.to_string()), |collab| collab.name.clone()))
}
