//! Stations on a fake clock, joined by a wire that loses nothing until it is cut.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use serde_json::value::to_raw_value;
use waystation_protocol::{
    ids::{CollabId, Epoch, StationId},
    peer::{Data, Frame, Hint, Payload, Refusal},
    time::{Timestamp, millis},
};

use crate::{
    collab::{ModeTimer, Saved},
    log_index::Excerpt,
    machine::{CollabMachine, Output, StoredCollabState},
    timing::Due,
    world::{LinkInfo, LinkState, World},
    write::{Bounce, OutboxRow, Write},
};

pub struct Station {
    pub machine: CollabMachine,
    pub world: World,
    /// What a restart would find.
    pub saved: Option<Saved>,
    timers: BTreeMap<ModeTimer, Timestamp>,
    is_off: bool,
}

/// From one station to another.
type Way = (StationId, StationId);

#[derive(Default)]
pub struct Wire {
    pub stations: BTreeMap<StationId, Station>,
    pub refusals: Vec<Refusal>,
    pub writes: Vec<Write>,
    /// Frames stay on the wire while this is set.
    pub is_held: bool,
    posts: VecDeque<(StationId, OutboxRow)>,
    hints: VecDeque<(Way, Hint)>,
    cut: BTreeSet<Way>,
    /// The receiver has put the next frame off.
    stalled: BTreeSet<Way>,
    forged: i64,
}

impl Wire {
    pub fn add(&mut self, collab: CollabId, world: World) {
        let machine = CollabMachine::new(collab, Epoch(1), StoredCollabState::default());
        self.stations.insert(
            world.me,
            Station { machine, world, saved: None, timers: BTreeMap::new(), is_off: false },
        );
    }

    fn passes(&self, (from, to): Way) -> bool {
        !self.cut.contains(&(from, to))
            && !self.stations[&from].is_off
            && !self.stations[&to].is_off
    }

    pub fn set_link(&mut self, one: StationId, other: StationId, is_up: bool) {
        for way in [(one, other), (other, one)] {
            if is_up {
                self.cut.remove(&way)
            } else {
                self.cut.insert(way)
            };
        }
    }

    pub fn set_power(&mut self, station: StationId, is_on: bool) {
        self.stations.get_mut(&station).unwrap().is_off = !is_on;
    }

    /// Drops the frames that wait for `station`, as if they had expired.
    pub fn lose_frames_to(&mut self, station: StationId) {
        self.posts.retain(|(_, row)| row.station != station);
    }

    /// Lets every station see the links and sessions as they are now.
    pub fn look(&mut self) {
        let ids: Vec<_> = self.stations.keys().copied().collect();
        for me in &ids {
            let link = |other: &StationId| {
                let state =
                    if self.passes((*me, *other)) { LinkState::Up } else { LinkState::Down };
                let sessions = self.stations[other]
                    .world
                    .sessions
                    .iter()
                    .map(|(id, session)| session.card(id))
                    .collect();
                (*other, Arc::new(LinkInfo { state, sessions, ..LinkInfo::default() }))
            };
            let links = Arc::new(ids.iter().filter(|other| *other != me).map(link).collect());
            self.stations.get_mut(me).unwrap().world.links = links;
        }
        for me in ids.into_iter().filter(|me| !self.stations[me].is_off).collect::<Vec<_>>() {
            self.step(me, |machine, world| ((), machine.observe(world)));
        }
        self.settle();
    }

    pub fn step<T>(
        &mut self,
        at: StationId,
        rules: impl FnOnce(&mut CollabMachine, &World) -> (T, Output),
    ) -> T {
        let station = self.stations.get_mut(&at).unwrap();
        let (result, output) = rules(&mut station.machine, &station.world);
        if output.commit.state.is_some() {
            station.saved = output.commit.state;
        }
        for write in output.commit.writes {
            match write {
                Write::Post(draft) => self.posts.push_back((at, draft)),

                Write::Forget(_) => station.saved = None,
                write => self.writes.push(write),
            }
        }
        assert_eq!(station.machine.saved(), station.saved, "a change was not saved");
        let now = station.world.now;
        let wanted = station.machine.timers(&station.world).into_iter().map(|(timer, due)| {
            let deadline = match due {
                Due::In(span) | Due::Awake(span) => now + span,
                Due::At(deadline) => deadline,
            };
            let deadline = station.timers.get(&timer).copied().unwrap_or(deadline);
            (timer, deadline)
        });
        station.timers = wanted.collect();
        for (to, frame) in output.after_commit.frames {
            match frame {
                Frame::Hint { hint, .. } if self.passes((at, to)) => {
                    self.hints.push_back(((at, to), hint))
                }
                Frame::Again { .. } => {
                    self.stalled.remove(&(to, at));
                }
                _ => {}
            }
        }
        result
    }

    /// Lets `span` pass, and fires every timer that is due within it on a station that is on.
    pub fn advance(&mut self, span: Duration) {
        let end = self.stations.values().next().unwrap().world.now + span;
        loop {
            let awake = self.stations.iter().filter(|(_, station)| !station.is_off);
            let armed = awake.flat_map(|(id, station)| {
                station.timers.iter().map(|(timer, due)| (*due, *id, timer.clone()))
            });
            let next = armed.filter(|(due, ..)| *due <= end).min();
            for Station { world, .. } in self.stations.values_mut() {
                let now = next.as_ref().map_or(end, |(due, ..)| *due).max(world.now);
                world.uptime.now += now.since(world.now);
                world.now = now;
            }
            let Some((_, at, timer)) = next else { return };
            self.stations.get_mut(&at).unwrap().timers.remove(&timer);
            self.step(at, |machine, world| ((), machine.timer(world, timer)));
            self.settle();
        }
    }

    pub fn settle(&mut self) {
        while !self.is_held {
            if let Some(((from, to), hint)) = self.hints.pop_front() {
                self.step(to, |machine, world| {
                    ((), machine.hint(world, from, hint, Excerpt::default()))
                });
            } else if !self.carry(|_| true) {
                return;
            }
        }
    }

    /// Carries the oldest frame that can pass on a way that `is_meant`. Says whether there was one.
    pub fn carry(&mut self, is_meant: impl Fn(Way) -> bool) -> bool {
        let can_pass = |way| is_meant(way) && self.passes(way) && !self.stalled.contains(&way);
        let Some(at) = self.posts.iter().position(|(from, draft)| can_pass((*from, draft.station)))
        else {
            return false;
        };
        let (from, draft) = self.posts.remove(at).unwrap();
        let OutboxRow { station, collab, epoch, seq, created, .. } = draft;
        match self.offer((from, station), (collab, epoch, seq), created, &draft.payload) {
            Err(Refusal::NotYet) => {
                self.stalled.insert((from, station));
                self.posts.insert(at, (from, draft));
            }
            Err(refusal) => {
                self.refusals.push(refusal);
                let bounce = Bounce {
                    id: Default::default(),
                    station,
                    refusal,
                    transmitted: true,
                    payload: draft.payload,
                };
                self.step(from, |machine, world| {
                    ((), machine.report_progress(world, Vec::new(), vec![bounce]))
                });
            }
            Ok(()) => {}
        }
        true
    }

    /// Removes a field from every payload that is on the wire.
    pub fn remove_field(&mut self, field: &str) {
        for (_, row) in &mut self.posts {
            let mut payload = serde_json::to_value(&row.payload).unwrap();
            payload.as_object_mut().unwrap().remove(field);
            row.payload = serde_json::from_value(payload).unwrap();
        }
    }

    /// Gives a station a frame that no machine has sent.
    pub fn forge(&mut self, way: Way, collab: CollabId, payload: &Payload) -> Result<(), Refusal> {
        self.forged -= 1;
        let verdict = self.offer(
            way,
            (collab, Epoch(self.forged), 1),
            self.stations[&way.0].world.now,
            payload,
        );
        self.settle();
        verdict
    }

    fn offer(
        &mut self,
        (from, to): Way,
        (collab, epoch, seq): (CollabId, Epoch, u32),
        created: Timestamp,
        payload: &Payload,
    ) -> Result<(), Refusal> {
        let age_ms = millis(self.stations[&from].world.now.since(created));
        let data = Data {
            collab,
            epoch,
            seq,
            floor: seq,
            age_ms,
            serial: None,
            payload: to_raw_value(payload).unwrap(),
        };
        let received = (Ok(serde_json::from_str(data.payload.get()).unwrap()), Excerpt::default());
        self.step(to, |machine, world| {
            let output = machine.receive(world, from, &data, received);
            let Some((_, Frame::Ack(ack))) = output.after_commit.frames.last() else {
                panic!("no ack")
            };
            let refusal =
                ack.refused.iter().find(|run| run.seqs.contains(&seq)).map(|run| run.refusal);
            let verdict = match refusal {
                Some(refusal) => Err(refusal),
                None if ack.through < seq => Err(Refusal::NotYet),
                None => Ok(()),
            };
            (verdict, output)
        })
    }
}
