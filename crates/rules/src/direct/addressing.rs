//! Finds the session that `to` names, on this station or a paired one.

use waystation_protocol::{
    direct::{Addressee, Liveness},
    error::{Code, Failure},
    ids::{SeatId, SessionCode, SessionId, StationId},
    mail::Author,
    session::{Presence, Wake},
    text::{Name, clip},
    to_json,
};

use crate::world::World;

/// The most sessions that a refusal lists.
const MAX_CANDIDATES: usize = 20;

/// A session that can be written to.
#[derive(Clone, Debug, PartialEq)]
pub struct Receiver {
    pub who: Author,
    pub liveness: Liveness,
}

/// This station's sessions that can be written to: the open ones, then the closed ones from the newest.
pub fn addressees(world: &World) -> impl Iterator<Item = Addressee> {
    own_sessions(world, |_, _| true).into_iter().filter_map(|id| own_addressee(world, id))
}

/// The sessions here whose id and name `is_wanted` takes, in the order of [`addressees`].
fn own_sessions(world: &World, is_wanted: impl Fn(&SessionId, &Name) -> bool) -> Vec<&SessionId> {
    let open = world.sessions.iter().filter(|(id, open)| is_wanted(id, &open.profile.name));
    let mut closed: Vec<_> = world.closed_sessions.iter().collect();
    closed.retain(|(id, closed)| is_wanted(id, &closed.name) && !world.sessions.contains_key(id));
    closed.sort_by_key(|(_, closed)| std::cmp::Reverse(closed.since));
    open.map(|(id, _)| id).chain(closed.into_iter().map(|(id, _)| id)).collect()
}

fn own_addressee(world: &World, id: &SessionId) -> Option<Addressee> {
    let is_off = !world.config.direct_mail;
    let (name, liveness, declines) = match (world.sessions.get(id), world.closed_sessions.get(id)) {
        (Some(open), _) => {
            let is_away = open.profile.presence == Presence::Away;
            let liveness = if is_away { Liveness::Away } else { Liveness::Live };
            (&open.profile.name, liveness, is_off || open.profile.wake == Wake::Declined)
        }
        (None, Some(closed)) if world.now.since(closed.since) < world.config.message_ttl => {
            (&closed.name, Liveness::Closed, is_off)
        }
        _ => return None,
    };
    Some(Addressee {
        id: id.clone(),
        name: name.clone(),
        liveness,
        group: world.group_of(id),
        declines,
    })
}

/// What is known of a session here, or on a paired station.
pub(super) fn addressee(world: &World, seat: &SeatId) -> Option<Addressee> {
    if seat.station == world.me {
        return own_addressee(world, &seat.session);
    }
    let paired = world.stations.get(&seat.station)?.paired.as_ref()?;
    paired.sessions.iter().find(|listed| listed.id == seat.session).cloned()
}

/// The sessions here and on paired stations whose id and name `is_wanted` takes.
fn receivers(world: &World, is_wanted: impl Fn(&SessionId, &Name) -> bool) -> Vec<Receiver> {
    let receiver = |station, identity_name: &Name, Addressee { id, name, liveness, .. }| {
        let seat = SeatId { station, session: id };
        let is_unheard = station != world.me && !world.reaches(station);
        let liveness = if is_unheard { liveness.max(Liveness::Away) } else { liveness };
        Receiver { who: Author { seat, identity_name: identity_name.clone(), name }, liveness }
    };

    let own_name = &world.config.identity_name;
    let own = own_sessions(world, &is_wanted).into_iter().filter_map(|id| own_addressee(world, id));
    let mut all: Vec<_> = own.map(|it| receiver(world.me, own_name, it)).collect();
    for (id, station) in world.stations.iter() {
        let listed = station.paired.iter().flat_map(|paired| &paired.sessions);
        let sessions = listed.filter(|it| is_wanted(&it.id, &it.name)).cloned();
        all.extend(sessions.map(|it| receiver(*id, &station.name, it)));
    }
    all
}

/// One way to read `to`. A name may itself hold an `@`, so there can be several.
struct Reading<'a> {
    session: &'a str,
    code: Option<SessionCode>,
    station: Option<&'a str>,
}

fn readings(to: &str) -> Vec<Reading<'_>> {
    let splits = to.match_indices('@').map(|(at, _)| (to[..at].trim(), Some(to[at + 1..].trim())));
    let mut parts: Vec<_> = [(to, None)].into_iter().chain(splits).collect();
    if let Some(bare) = to.strip_prefix('@') {
        parts.push((bare, None));
        parts.extend(bare.rsplit_once('@').map(|(session, station)| (session, Some(station))));
    }
    let reading =
        |(session, station): (_, _)| Reading { session, code: str::parse(session).ok(), station };
    parts.into_iter().map(reading).collect()
}

fn is_station(id: StationId, name: &Name, wanted: &str) -> bool {
    name.as_str().eq_ignore_ascii_case(wanted) || id.is_written_as(wanted)
}

/// How well a reading fits a session. The least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Id,
    Name,
    NameInOtherCase,
}

impl Reading<'_> {
    fn fit(&self, who: &Author) -> Option<Fit> {
        let fit = self.fit_on_any_station(&who.seat.session, &who.name)?;
        let is_elsewhere = |wanted| !is_station(who.seat.station, &who.identity_name, wanted);
        if self.station.is_some_and(is_elsewhere) { None } else { Some(fit) }
    }

    fn fit_on_any_station(&self, session: &SessionId, name: &Name) -> Option<Fit> {
        if session.as_str() == self.session || self.code.is_some_and(|it| it == session.code()) {
            Some(Fit::Id)
        } else if name.as_str() == self.session {
            Some(Fit::Name)
        } else if name.as_str().eq_ignore_ascii_case(self.session) {
            Some(Fit::NameInOtherCase)
        } else {
            None
        }
    }
}

/// The one session other than `sender` that `to` names: by name, code or id, with or without `@STATION`.
pub fn find(world: &World, sender: &SessionId, to: &str) -> Result<Receiver, Failure> {
    // No address is longer, and the work below grows with each `@`.
    let to = clip(to.trim(), 200);
    let readings = readings(&to);
    let rank = |receiver: &Receiver| {
        let fit = readings.iter().filter_map(|reading| reading.fit(&receiver.who)).min()?;
        Some((fit != Fit::Id, receiver.liveness, fit))
    };

    // Every send by name comes here, so the sessions that cannot be meant are listed only in a refusal.
    let may_be_meant = |session: &SessionId, name: &Name| {
        readings.iter().any(|reading| reading.fit_on_any_station(session, name).is_some())
    };
    let own_seat = world.seat(sender);
    let (own, mut others): (Vec<_>, Vec<_>) = receivers(world, may_be_meant)
        .into_iter()
        .partition(|receiver| receiver.who.seat == own_seat);
    let best = others.iter().filter_map(rank).min();
    if best.is_some() {
        others.retain(|receiver| rank(receiver) == best);
        if others.len() == 1 {
            return Ok(others.remove(0));
        }
    } else {
        others = receivers(world, |_, _| true);
        others.retain(|receiver| receiver.who.seat != own_seat);
    }

    let quoted = to_json(&to);
    let problem = if best.is_some() {
        format!("{} sessions are called {quoted}.", others.len())
    } else if own.iter().any(|own| rank(own).is_some()) {
        format!("{quoted} is this session itself.")
    } else if let Some(name) = unpaired_station(world, &readings) {
        return Err(not_paired(name));
    } else {
        format!("No session on this station or a paired one is called {quoted}.")
    };
    let mut hint = candidates(world, others);
    if best.is_none() {
        hint += &silent_stations(world);
    }
    Err(Code::InvalidTargets.because(problem).hint(hint))
}

/// A station that has forgotten this one still links with it, but lists no session.
fn silent_stations(world: &World) -> String {
    let mut said = String::new();
    for station in world.stations.values() {
        if station.paired.as_ref().is_some_and(|paired| paired.sessions.is_empty()) {
            said += &format!(
                " Station {} lists no session: it has none, or it has forgotten this station and must be paired again.",
                station.name.quoted()
            );
        }
    }
    said
}

/// The name of a known station that a reading means, if it is not paired.
fn unpaired_station<'a>(world: &'a World, readings: &[Reading]) -> Option<&'a Name> {
    let wanted = readings.iter().rev().find_map(|reading| reading.station)?;
    if is_station(world.me, &world.config.identity_name, wanted) {
        return None;
    }
    let named = world.stations.iter().filter(|(id, it)| is_station(**id, &it.name, wanted));
    let (_, station) = named.max_by_key(|(_, station)| station.paired.is_some())?;
    if station.paired.is_some() { None } else { Some(&station.name) }
}

const PAIR_OR_INVITE: &str = "For another machine of theirs, your user can run `waystation pair` on \
    it. For someone else's, invite the session with ws_create_collab.";

pub(super) fn not_paired(station: &Name) -> Failure {
    let problem = format!("Station {} is not paired with this one.", station.quoted());
    Code::InvalidTargets.because(problem).hint(PAIR_OR_INVITE)
}

fn candidates(world: &World, mut receivers: Vec<Receiver>) -> String {
    if receivers.is_empty() {
        return format!("There is no other session. {PAIR_OR_INVITE}");
    }

    receivers.sort_by_key(|receiver| receiver.liveness);
    let label = |Receiver { who, liveness }: &Receiver| {
        let shares_its_name = |other: &Receiver| {
            other.who.identity_name == who.identity_name
                && other.who.seat.station != who.seat.station
        };
        let station = if receivers.iter().any(shares_its_name) {
            who.seat.station.fingerprint()
        } else {
            who.identity_name.to_string()
        };
        let address = to_json(&format!("{}@{station}", who.seat.session.code()));
        format!("{} ({address}, {liveness})", who.name.quoted())
    };
    let mut labels: Vec<_> = receivers.iter().take(MAX_CANDIDATES).map(label).collect();
    if receivers.len() > MAX_CANDIDATES {
        labels.push(format!("and {} more", receivers.len() - MAX_CANDIDATES));
    }

    let has_pair = world.stations.values().any(|station| station.paired.is_some());
    let elsewhere = if has_pair { "ws_list_hosts has their projects." } else { PAIR_OR_INVITE };
    format!("Use a name or an address of these: {}. {elsewhere}", labels.join(", "))
}
