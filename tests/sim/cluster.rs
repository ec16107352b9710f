//! The network, stations and sessions of one seeded run.

use serde_json::Value;

use super::{
    agent::Agent,
    checkers::{Findings, Violation},
    client::Client,
    git::Flaw,
    lan::Lan,
    rng::Rng,
    station::Station,
    trace::Trace,
};
use crate::runtime::faults::Bug;

/// Runs a workload under faults, and checks what has come of it.
pub type Simulation = fn(seed: u64, Defect) -> Run;

pub struct Run {
    /// The trace, for a person to read.
    pub lines: Vec<String>,
    pub sends: usize,
    pub violations: Vec<Violation>,
}

/// What is broken on purpose in a run, to show that a checker notices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Defect {
    None,
    /// Every core has this bug.
    Core(Bug),
    /// SQL that adds a trigger to each store before its core starts.
    Trigger(&'static str),
    /// SQL that changes each store after the faults.
    Tampering(&'static str),
    /// An argument that the master of a team leaves out, though the checkers count on it.
    OmittedArgument(&'static str),
    /// Every machine's git has this flaw.
    Git(Flaw),
}

pub struct Cluster {
    pub rng: Rng,
    pub lan: Lan,
    pub stations: Vec<Station>,
    pub agents: Vec<Agent>,
    pub trace: Trace,
    pub defect: Defect,
}

impl Cluster {
    pub fn new(seed: u64, defect: Defect) -> Self {
        let rng = Rng::new(seed);
        let lan = Lan::new(rng.fork());
        Self { rng, lan, stations: Vec::new(), agents: Vec::new(), trace: Trace::default(), defect }
    }

    /// Starts one more station. They are called s0, s1 and so on.
    pub async fn add_station(&mut self, config: &Value) -> Station {
        let name = format!("s{}", self.stations.len());
        let station = Station::new(&self.lan, &name, config.clone(), self.rng.fork());
        match self.defect {
            Defect::Core(bug) => station.bug.set(Some(bug)),
            Defect::Trigger(sql) => station.disk.execute(sql),
            Defect::Git(flaw) => station.processes.git.lock().flaw = Some(flaw),
            Defect::None | Defect::Tampering(_) | Defect::OmittedArgument(_) => {}
        }
        station.start().await;
        self.stations.push(station.clone());
        station
    }

    pub fn add_agent(&mut self, client: Client) {
        self.agents.push(Agent::new(client, self.rng.fork()));
    }

    /// The agent whose session has this id.
    pub fn agent(&self, session: &Value) -> Option<&Agent> {
        self.agents.iter().find(|agent| *session == agent.client.id.as_str())
    }

    /// Changes the stores, if that is the defect.
    pub fn tamper(&self) {
        if let Defect::Tampering(sql) = self.defect {
            for station in &self.stations {
                station.disk.execute(sql);
            }
        }
    }

    pub fn finish(&self, findings: &Findings) -> Run {
        let sends = self.trace.sends().len();
        Run { lines: self.trace.lines(), sends, violations: findings.take() }
    }
}
