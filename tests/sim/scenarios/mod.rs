//! Scenarios that need the simulator's clock or its faults, and the two stations that most start from.

mod cost;
mod full_disk;
mod late_frames;
mod lifetime;
mod mail;
mod supervision;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{client::Client, lan::Lan, rng::Rng, station::Station};
use crate::Lifetime;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);

/// ann manages a collab on one station, and bo is its member on another.
struct Pair {
    lan: Lan,
    ann: Client,
    bo: Client,
    collab: Value,
}

impl Pair {
    async fn new(mut config: Value) -> Self {
        config["lastingCollabs"] = false.into();
        let rng = Rng::new(1);
        let lan = Lan::new(rng.fork());
        let [here, there] =
            ["here", "there"].map(|name| Station::new(&lan, name, config.clone(), rng.fork()));
        here.start_for(Lifetime::OnDemand).await;
        there.start_for(Lifetime::OnDemand).await;
        let ann = here.session("ann");
        let bo = there.session("bo");
        let collab = gather(&ann, &bo).await;
        Self { lan, ann, bo, collab }
    }

    fn cut(&self, routes: &[(&Client, &Client)]) {
        self.lan.state().cut =
            routes.iter().map(|(from, to)| (from.station.ip(), to.station.ip())).collect();
    }

    fn partition(&self) {
        self.cut(&[(&self.ann, &self.bo), (&self.bo, &self.ann)]);
    }

    async fn stage(&self, sent: &Value) -> (Value, Value) {
        let mut status = self.ann.ok("ws_delivery_status", json!({"msgId": sent["msgId"]})).await;
        (status["rows"][0]["stage"].take(), status["rows"][0]["reason"].take())
    }

    async fn bo_in_ledger(&self, field: &str) -> Value {
        let view = self.ann.ok("ws_view_ledger", json!({"collabId": self.collab})).await;
        view["ledger"]["members"][1][field].clone()
    }
}

async fn gather(manager: &Client, member: &Client) -> Value {
    member.ok("ws_list_collabs", json!({})).await;
    let create = json!({"name": "release", "topic": "ship it", "targets": [member.target()]});
    let collab = manager.ok("ws_create_collab", create).await["collabId"].take();
    sleep(SECOND).await;
    assert_eq!(member.accept(json!({"collabId": collab})).await.unwrap()["joined"], true);
    sleep(SECOND).await;
    collab
}

pub async fn send(from: &Client, collab: &Value, text: &str) -> Value {
    from.ok("ws_send_message", json!({"collabId": collab, "text": text})).await
}

pub async fn texts(client: &Client, collab: &Value) -> Vec<Value> {
    let mut letters = client.inbox().await;
    letters.retain(|entry| entry["type"] != "notice" && entry["collabId"] == *collab);
    letters.iter().map(|letter| letter["text"].clone()).collect()
}

pub async fn notices(client: &Client, event: &str) -> usize {
    client.inbox().await.iter().filter(|entry| entry["event"] == event).count()
}

pub fn pushes_with(client: &Client, text: &str) -> usize {
    client.pushes().iter().filter(|push| push.text.contains(text)).count()
}
