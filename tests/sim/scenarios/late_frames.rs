//! Frames that arrive late or twice, as when a station has moved from one link to another.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use bytes::Bytes;
use serde_json::json;
use tokio::time::sleep;
use waystation_protocol::{
    ids::{CallId, SessionId},
    order::{Order, OrderCall},
    peer::Frame,
    person::Interface,
    query::{PeerQuery, Response},
};

use super::{MINUTE, Pair, SECOND, notices, send, texts};
use crate::{
    messages::PeersMsg,
    peer,
    sim::{direct, lan::Tap, simulate},
};

#[test]
fn a_letter_that_expires_on_its_way_does_not_arrive_after_later_ones() {
    simulate(async {
        let Pair { lan: _lan, ann, bo, collab } = &Pair::new(json!({"messageTtlMs": "1m"})).await;
        let held = Rc::new(RefCell::new(Bytes::new()));
        let holder = held.clone();
        let tap = Tap::install(move |bytes| {
            if !String::from_utf8_lossy(&bytes).contains("The first letter") {
                return bytes;
            }
            holder.replace(bytes);
            Frame::Ask(0).encode()
        });
        send(ann, collab, "The first letter").await;
        // The second letter is then of another epoch, so its number says nothing about the first.
        ann.station.crash().await;
        ann.station.start().await;
        sleep(2 * MINUTE).await;
        send(ann, collab, "The second letter").await;
        drop(tap);

        let late = Frame::decode(&held.take()).unwrap();
        ann.station.running().peers.tell(PeersMsg::Send(bo.station.id, late));
        sleep(SECOND).await;
        assert_eq!(texts(bo, collab).await, ["The second letter"]);
    });
}

#[test]
fn the_repeat_of_a_refused_order_is_refused_too() {
    simulate(async {
        let Pair { lan: _lan, ann, bo, .. } = &Pair::new(json!({})).await;
        direct::pair(&ann.station, &bo.station, BTreeSet::new()).await;
        let hub = ann.station.running();
        let is_done = async |id| {
            let code = "cy".parse::<SessionId>().unwrap().code();
            let order = Order::Write(code, "Stop.".to_string().try_into().unwrap());
            let call = OrderCall { id, interface: Interface::Command, order };
            match peer::query(&hub, bo.station.id, PeerQuery::Order(call.into())).await {
                Some(Response::Order(outcome)) => outcome.is_ok(),
                other => panic!("{other:?}"),
            }
        };

        let first = CallId(hub.new_uuid());
        assert!(!is_done(first).await, "the session is not open yet");
        let cy = bo.station.session("cy");
        sleep(SECOND).await;
        assert!(!is_done(first).await);
        assert_eq!(notices(&cy, "user-message").await, 0);

        assert!(is_done(CallId(hub.new_uuid())).await);
        assert_eq!(notices(&cy, "user-message").await, 1);
    });
}
