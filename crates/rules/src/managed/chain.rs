//! Reads the terms of a ledger, and compares them with another's.

use waystation_protocol::{
    ids::{CollabId, StationId, TermId},
    ledger::Ledger,
    signed::Signed,
    term::{LedgerPosition, Term, Via},
};

/// The most terms that a ledger carries. A station that has missed more of them must join again.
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
    links: Vec<Link>,
}

/// One term after the first.
struct Link {
    id: TermId,
    term: Term,
    signed: Signed<Term>,
}

/// A term whose signature has been checked, and is that of the station which may begin it.
pub struct TermChange {
    pub id: TermId,
    pub term: Term,
    /// The station of the manager before it.
    pub from: StationId,
}

/// How another chain relates to this station's.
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
    /// Reads the terms of `ledger`. `None` unless they follow each other and lead to its manager.
    pub fn of(collab: CollabId, ledger: &Ledger) -> Option<Self> {
        if ledger.terms.len() > MAX_TERMS {
            return None;
        }
        let mut links = Vec::new();
        for signed in &ledger.terms {
            links.push(Link {
                id: signed.id(collab),
                term: signed.read()?,
                signed: signed.clone(),
            });
        }

        let origin = match ledger.seed {
            Some(seed) if seed.id() == collab => seed.origin,
            // Without a seed, the creator's station is known only while the creator is the manager.
            None if links.is_empty() => ledger.manager.as_ref()?.station,
            _ => return None,
        };

        // The creator's term has no link, so a chain that has lost none begins with term 2.
        let (base, first_number) = match links.first() {
            Some(link) => (link.term.previous, link.term.number),
            None => (TermId::first(collab), 2),
        };
        let is_whole = base == TermId::first(collab);
        let is_unbroken = links.windows(2).all(|pair| {
            pair[1].term.previous == pair[0].id
                && pair[0].term.number.checked_add(1) == Some(pair[1].term.number)
        });
        if is_whole != (first_number == 2) || !is_unbroken {
            return None;
        }

        let last = links.last().map(|link| &link.term);
        let leads_to_manager = match (&ledger.manager, last) {
            (Some(manager), Some(term)) => term.manager == *manager,
            (Some(manager), None) => manager.station == origin,
            (None, _) => ledger.status.has_ended(),
        };
        if !leads_to_manager || ledger.manager_term != last.map_or(1, |term| term.number) {
            return None;
        }

        let base_host = if is_whole { Some(origin) } else { None };
        Some(Self { collab, base: (base, base_host), links })
    }

    pub fn last(&self) -> Option<&Term> {
        self.links.last().map(|link| &link.term)
    }

    /// The manager's station may sign any ledger. The station that began the current term may sign
    /// the first ledger of that term.
    pub fn may_sign(&self, station: StationId, version: u32) -> bool {
        let is_host = self.terms().last().is_some_and(|(_, host)| host == Some(station));
        let opens_term = self
            .links
            .last()
            .is_some_and(|link| link.signed.signer() == station && link.term.version == version);
        is_host || opens_term
    }

    pub fn contains(&self, term: TermId) -> bool {
        self.terms().any(|(id, _)| id == term)
    }

    /// Whether `term`'s manager has signed the next one, and so manages no branch of its own.
    pub fn has_passed_on(&self, term: TermId) -> bool {
        self.links.iter().any(|next| next.term.previous == term && next.term.via != Via::Forced)
    }

    /// Whether the manager of `term` was on `station`.
    pub fn was_hosted_by(&self, term: TermId, station: StationId) -> bool {
        self.terms().any(|hosted| hosted == (term, Some(station)))
    }

    /// Every term from the oldest, each with its manager's station if that is known.
    fn terms(&self) -> impl DoubleEndedIterator<Item = (TermId, Option<StationId>)> {
        let links = self.links.iter().map(|link| (link.id, Some(link.term.manager.station)));
        [self.base].into_iter().chain(links)
    }

    fn current_term(&self) -> TermId {
        self.links.last().map_or(self.base.0, |link| link.id)
    }

    pub fn compare(&self, other: &Self) -> ChainRelation {
        let Some((common, host)) = self.terms().rev().find(|(id, _)| other.contains(*id)) else {
            return ChainRelation::Foreign;
        };
        let has_gone_on = common != self.current_term();
        if common == other.current_term() {
            return if has_gone_on { ChainRelation::Earlier } else { ChainRelation::Same };
        }

        match host.and_then(|host| other.changes_after(common, host)) {
            Some(changes) if has_gone_on => ChainRelation::Fork(changes),
            Some(changes) => ChainRelation::Later(changes),
            None => ChainRelation::Foreign,
        }
    }

    /// The terms after `common`, whose manager was on `host`. `None` if one has the wrong
    /// signature.
    fn changes_after(&self, common: TermId, mut host: StationId) -> Option<Vec<TermChange>> {
        let later = self.links.iter().skip_while(|link| link.term.previous != common);
        let mut changes = Vec::new();
        for Link { id, term, signed } in later {
            // The outgoing manager's station signs a handover, and the incoming one's a forced
            // term.
            let entitled = if term.via == Via::Forced { term.manager.station } else { host };
            if signed.signer() != entitled || !signed.is_genuine(self.collab) {
                return None;
            }
            changes.push(TermChange { id: *id, term: term.clone(), from: host });
            host = term.manager.station;
        }
        Some(changes)
    }
}
