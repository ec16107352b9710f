//! The probes that are out, and their answers so far.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use tokio::time::Instant;
use waystation_protocol::beacon::Beacon;

use crate::{
    messages::{ProbeAnswer, ProbeAnswers},
    runtime::Reply,
};

/// More stations than this on one network are not listed.
const MAX_ANSWERS: usize = 256;

pub struct Scan {
    /// A broadcast address never leaves this set, so a broadcast lasts its whole window.
    unanswered: BTreeSet<SocketAddr>,
    /// Host names that are still being looked up.
    resolving: usize,
    ends_at_first_answer: bool,
    began: Instant,
    answers: Vec<ProbeAnswer>,
    reply: Option<Reply<ProbeAnswers>>,
}

impl Scan {
    pub fn sweep(
        unanswered: BTreeSet<SocketAddr>,
        resolving: usize,
        reply: Option<Reply<ProbeAnswers>>,
    ) -> Self {
        let began = Instant::now();
        Self {
            unanswered,
            resolving,
            ends_at_first_answer: false,
            began,
            answers: Vec::new(),
            reply,
        }
    }

    pub fn ping(addresses: Vec<SocketAddr>, reply: Reply<ProbeAnswers>) -> Self {
        Self {
            ends_at_first_answer: true,
            ..Self::sweep(addresses.into_iter().collect(), 0, Some(reply))
        }
    }

    pub fn fail(self, problem: String) {
        if let Some(reply) = self.reply {
            reply.send(Err(problem));
        }
    }

    fn is_complete(&self) -> bool {
        if self.ends_at_first_answer && !self.answers.is_empty() {
            return true;
        }
        self.unanswered.is_empty() && self.resolving == 0
    }
}

/// The open scans, by the nonce of their probes.
#[derive(Default)]
pub struct Scans(BTreeMap<u32, Scan>);

impl Scans {
    pub fn open(&mut self, nonce: u32, scan: Scan) {
        self.0.insert(nonce, scan);
        // A scan with nothing to probe is complete already.
        self.change(nonce, |_| {});
    }

    pub fn is_open(&self, nonce: u32) -> bool {
        self.0.contains_key(&nonce)
    }

    pub fn unanswered(&self, nonce: u32) -> Vec<SocketAddr> {
        match self.0.get(&nonce) {
            Some(scan) => scan.unanswered.iter().copied().collect(),
            None => Vec::new(),
        }
    }

    pub fn resolved(&mut self, nonce: u32, addresses: Vec<SocketAddr>) {
        self.change(nonce, |scan| {
            scan.resolving -= 1;
            scan.unanswered.extend(addresses);
        });
    }

    pub fn answered(&mut self, beacon: Beacon, from: SocketAddr) {
        self.change(beacon.nonce, |scan| {
            scan.unanswered.remove(&from);
            let is_new = scan.answers.iter().all(|answer| answer.beacon.key != beacon.key);
            if is_new && scan.answers.len() < MAX_ANSWERS {
                scan.answers.push(ProbeAnswer { beacon, rtt: scan.began.elapsed() });
            }
        });
    }

    pub fn close(&mut self, nonce: u32) {
        if let Some(Scan { reply: Some(reply), answers, .. }) = self.0.remove(&nonce) {
            reply.send(Ok(answers));
        }
    }

    fn change(&mut self, nonce: u32, change: impl FnOnce(&mut Scan)) {
        if let Some(scan) = self.0.get_mut(&nonce) {
            change(scan);
            if scan.is_complete() {
                self.close(nonce);
            }
        }
    }
}
