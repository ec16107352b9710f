//! Actors and queries that panic or keep failing.

use serde_json::json;
use tokio::time::sleep;
use waystation_memory::project::project_at;
use waystation_protocol::session::DispatchRole;

use super::{MINUTE, Pair, SECOND, gather, send, texts};
use crate::{
    messages::SupervisorMsg,
    runtime::Kind,
    sim::{client::Client, nemesis::supervised_kinds, simulate},
};

#[test]
fn each_kind_of_actor_is_restarted_after_a_panic_and_nothing_is_lost() {
    for kind in supervised_kinds() {
        simulate(panic_amid_mail(kind, |pair| &pair.ann));
        simulate(panic_amid_mail(kind, |pair| &pair.bo));
    }
}

/// An actor of `kind` panics on the station of `victim`, while ann writes to bo in two collabs.
async fn panic_amid_mail(kind: Kind, victim: fn(&Pair) -> &Client) {
    let pair = Pair::new(json!({})).await;
    let Pair { ann, bo, collab, .. } = &pair;
    let collabs = [collab.clone(), gather(ann, bo).await];
    let station = &victim(&pair).station;
    let runtime = station.running().runtime.clone();
    let sent: Vec<_> = (0..6).map(|n| format!("letter {n}")).collect();
    for (n, text) in sent.iter().enumerate() {
        if n == 2 {
            runtime.faults.arm_panic(kind);
        }
        for collab in &collabs {
            send(ann, collab, text).await;
        }
    }
    // These calls reach most of the kinds that have no part in a send, and start a worker's actor.
    let late = station.session_as("late", DispatchRole::Master);
    late.ok("ws_list_hosts", json!({})).await;
    late.ok("ws_create_collab", json!({"mode": "dispatch", "name": "crew"})).await;
    late.call("ws_dispatch_spawn", json!({"name": "w"})).await;
    runtime.faults.trigger_panic();
    sleep(MINUTE).await;

    let restarts = runtime.health.load().restarts.clone();
    assert_eq!(restarts, [(kind, 1)].into(), "only the actor that panicked has failed");
    for collab in &collabs {
        assert_eq!(texts(bo, collab).await, sent, "{kind}");
        assert_eq!(send(bo, collab, "still here").await["delivery"]["state"], "delivered");
    }
}

#[test]
fn a_panic_of_the_root_ends_the_core_and_the_next_has_everything() {
    simulate(async {
        let Pair { ann, bo, collab, .. } = Pair::new(json!({})).await;
        bo.station.running().runtime.faults.arm_panic(Kind::Supervisor);
        let restart = async {
            bo.station.ended(|core| core.hub.supervisor.tell(SupervisorMsg::Reconsider)).await;
            bo.station.start().await;
        };
        tokio::join!(restart, send(&ann, &collab, "one"));
        sleep(MINUTE).await;
        assert_eq!(texts(&bo, &collab).await, ["one"]);
    });
}

#[test]
fn a_collab_that_keeps_failing_is_parked_and_the_others_go_on() {
    simulate(async {
        let Pair { ann, bo, collab, .. } = Pair::new(json!({})).await;
        let healthy = gather(&ann, &bo).await;
        let id = collab.as_str().unwrap();
        ann.station.crash().await;
        ann.station.disk.execute(&format!("UPDATE collab SET state = '{{' WHERE id = '{id}'"));
        ann.station.start().await;
        sleep(10 * SECOND).await;
        assert_eq!(ann.ok("ws_status", json!({})).await["parked"], json!([format!("collab {id}")]));
        let refused = ann.call("ws_send_message", json!({"collabId": collab, "text": "x"})).await;
        assert_eq!(refused["code"], "internal-error");
        assert_eq!(send(&ann, &healthy, "fine").await["delivery"]["state"], "delivered");
        assert_eq!(send(&bo, &collab, "waits").await["delivery"]["state"], "queued");
    });
}

#[test]
fn a_query_that_panics_fails_alone() {
    fn panicking<T>(_: &T) -> rusqlite::Result<()> {
        std::panic::resume_unwind(Box::new("injected panic"))
    }

    simulate(async {
        let Pair { ann, bo, collab, .. } = Pair::new(json!({})).await;
        let hub = ann.station.running();
        let (read, _) =
            tokio::join!(hub.read(|tx| panicking(tx)), send(&ann, &collab, "beside it"));
        assert!(read.unwrap_err().to_string().contains("panicked"));
        let project = project_at("/simulated".as_ref());
        let recalled = hub.with_memory(&project, panicking).await;
        assert!(recalled.unwrap_err().message.contains("panicked"));
        sleep(SECOND).await;
        assert_eq!(texts(&bo, &collab).await, ["beside it"]);
        assert!(hub.runtime.health.load().restarts.is_empty());
    });
}
