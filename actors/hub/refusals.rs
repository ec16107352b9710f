//! Remembers which orders from paired stations this core has refused.
//!
//! A link may repeat an order. If the repeat were carried out, it would take effect after the person
//! had been told that it was refused. An order that succeeds is recorded in the store instead.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use waystation_protocol::{
    error::Failure,
    ids::{CallId, StationId},
};

/// A repeat comes within seconds, and paired stations send few orders in that time.
const MAX_ORDERS: usize = 1_024;

/// It is locked while a copy of its order is carried out, so that the next copy sees the outcome.
type Refusal = Arc<tokio::sync::Mutex<Option<Failure>>>;

/// The latest orders, oldest first.
#[derive(Default)]
pub struct Refusals(Mutex<VecDeque<((StationId, CallId), Refusal)>>);

impl Refusals {
    /// Runs `work`, unless an earlier copy of the order has been refused.
    pub async fn unless_refused<T>(
        &self,
        order: (StationId, CallId),
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut refusal = self.of(order).lock_owned().await;
        if let Some(failure) = &*refusal {
            return Err(failure.clone());
        }
        work.await.inspect_err(|failure| *refusal = Some(failure.clone()))
    }

    fn of(&self, order: (StationId, CallId)) -> Refusal {
        let mut orders = self.0.lock().expect("nothing panics under this lock");
        if let Some((_, refusal)) = orders.iter().find(|(known, _)| *known == order) {
            return refusal.clone();
        }
        if orders.len() == MAX_ORDERS {
            orders.pop_front();
        }
        let refusal = Refusal::default();
        orders.push_back((order, refusal.clone()));
        refusal
    }
}
