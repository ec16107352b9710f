//! Reads the terms of a ledger, and compares them with another's.

use waystation_protocol::{
    ids::{CollabId, SeatId, StationId, TermId},
    ledger::Ledger,
    signed::Signed,
    term::{LedgerPosition, Term, Via},
};

/// The terms that a ledger carries. A station that has missed more of them must join again.
pub const MAX_TERMS: usize = 64;

pub fn position(collab: CollabId, ledger: &Ledger) -> LedgerPosition {
    let term = ledger.terms.last().map_or(TermId::first(collab), |term| term.id(collab));
    LedgerPosition { term, number: ledger.manager_term, version: ledger.version }
}

/// Terms that name each other in order. Their signatures are checked when they are compared.
pub struct Chain {
    collab: CollabId,
    /// The term before the first link, and its manager's station unless that is too long ago.
    base: (TermId, Option<StationId>),
    links: Vec<(TermId, Term, Signed<Term>)>,
}

/// A term that is signed by the station that may.
pub struct TermChange {
    pub id: TermId,
    pub term: Term,
    /// The station of the manager before it.
    pub from: StationId,
}

/// How another chain stands to this station's.
pub enum ChainRelation {
    Same,
    Earlier,
    /// It goes on from this one, by these changes.
    Later(Vec<TermChange>),
    /// Neither descends from the other. It parted from this one by these changes.
    Fork(Vec<TermChange>),
    /// It is forged, or has nothing in common with this one.
    Foreign,
}

impl Chain {
    /// None unless the terms lead up to the ledger's manager.
    pub fn of(collab: CollabId, ledger: &Ledger) -> Option<Self> {
        let link =
            |signed: &Signed<Term>| Some((signed.id(collab), signed.read()?, signed.clone()));
        let links: Vec<_> =
            ledger.terms.iter().take(MAX_TERMS + 1).map(link).collect::<Option<_>>()?;
        let origin = match ledger.seed {
            Some(seed) => Some(seed.origin).filter(|_| seed.id() == collab),
            None => {
                ledger.manager.as_ref().map(|manager| manager.station).filter(|_| links.is_empty())
            }
        }?;
        let (first, number) = links
            .first()
            .map_or((TermId::first(collab), 2), |(_, term, _)| (term.previous, term.number));
        let is_whole = first == TermId::first(collab);
        let follows = |pair: &[(TermId, Term, _)]| {
            pair[1].1.previous == pair[0].0
                && pair[0].1.number.checked_add(1) == Some(pair[1].1.number)
        };
        let chain = Self { collab, base: (first, is_whole.then_some(origin)), links };
        let is_manager = |manager: &SeatId| {
            chain.last().map_or(manager.station == origin, |term| term.manager == *manager)
        };
        let is_sound = chain.links.len() <= MAX_TERMS
            && is_whole == (number == 2)
            && chain.links.windows(2).all(follows)
            && ledger.manager_term == chain.last().map_or(1, |term| term.number)
            && ledger.manager.as_ref().map_or(ledger.status.has_ended(), is_manager);
        is_sound.then_some(chain)
    }

    pub fn last(&self) -> Option<&Term> {
        self.links.last().map(|(_, term, _)| term)
    }

    /// The manager's station may sign a ledger, and the outgoing one the first of the next term.
    pub fn may_sign(&self, station: StationId, version: u32) -> bool {
        let opens = |(_, term, signed): &(_, Term, Signed<Term>)| {
            signed.signer() == station && term.version == version
        };
        self.terms().last().is_some_and(|(_, host)| host == Some(station))
            || self.links.last().is_some_and(opens)
    }

    pub fn contains(&self, term: TermId) -> bool {
        self.terms().any(|(id, _)| id == term)
    }

    /// Whether `term`'s manager has signed the next one, and so manages no branch of its own.
    pub fn has_passed_on(&self, term: TermId) -> bool {
        self.links.iter().any(|(_, next, _)| next.previous == term && next.via != Via::Forced)
    }

    fn terms(&self) -> impl DoubleEndedIterator<Item = (TermId, Option<StationId>)> {
        let links = self.links.iter().map(|(id, term, _)| (*id, Some(term.manager.station)));
        [self.base].into_iter().chain(links)
    }

    pub fn compare(&self, other: &Self) -> ChainRelation {
        let head = |chain: &Self| chain.terms().next_back().map(|(id, _)| id);
        let Some((common, host)) = self.terms().rev().find(|(id, _)| other.contains(*id)) else {
            return ChainRelation::Foreign;
        };
        match (Some(common) == head(self), Some(common) == head(other)) {
            (true, true) => ChainRelation::Same,
            (false, true) => ChainRelation::Earlier,
            (is_later, false) => match host.and_then(|host| other.changes_after(common, host)) {
                Some(changes) if is_later => ChainRelation::Later(changes),
                Some(changes) => ChainRelation::Fork(changes),
                None => ChainRelation::Foreign,
            },
        }
    }

    /// None if one of them is not signed by the station that may.
    fn changes_after(&self, common: TermId, mut host: StationId) -> Option<Vec<TermChange>> {
        let later = self.links.iter().skip_while(|(_, term, _)| term.previous != common);
        let check =
            |(id, term, signed): &(TermId, Term, Signed<Term>)| {
                let from = std::mem::replace(&mut host, term.manager.station);
                let entitled = if term.via == Via::Forced { host } else { from };
                (signed.signer() == entitled && signed.is_genuine(self.collab))
                    .then(|| TermChange { id: *id, term: term.clone(), from })
            };
        later.map(check).collect()
    }
}
