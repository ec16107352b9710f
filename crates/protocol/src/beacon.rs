//! Discovery datagrams. Anyone can forge one, so they are only ever a hint of an address.

use serde::{Deserialize, Serialize};

use crate::{
    ids::{KeyProof, RunId, StationKey},
    text::Name,
};

/// Every probe is padded to this size, and no answer is larger. So a probe with a forged sender
/// cannot make a station send more bytes than it got.
pub const PROBE_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BeaconKind {
    Probe,
    Answer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Beacon {
    /// The version of this format. The field's name marks the datagram as ours.
    pub waystation: u32,
    pub kind: BeaconKind,
    /// An answer repeats the nonce of its probe.
    pub nonce: u32,
    pub key: StationKey,
    pub name: Name,
    pub link_port: u16,
    pub version: Name,
    /// The sender asks to be listed as a known host.
    #[serde(default)]
    pub announce: bool,
    /// Tells a station's own datagrams from those of another core that has its key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    /// Set in the answer to a probe that had this station's own key, but another run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<KeyProof>,
}

impl Beacon {
    pub const FORMAT: u32 = 1;

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = super::to_json(self).into_bytes();
        if self.kind == BeaconKind::Probe {
            bytes.resize(PROBE_BYTES.max(bytes.len()), b' ');
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_answer_is_no_larger_than_a_probe() {
        let answer = Beacon {
            waystation: Beacon::FORMAT,
            kind: BeaconKind::Answer,
            nonce: u32::MAX,
            key: StationKey([0; 32]),
            name: Name::fitted(&"🦀".repeat(64)),
            link_port: u16::MAX,
            version: Name::fitted(crate::VERSION),
            announce: false,
            run: Some(RunId([0; 8])),
            proof: Some(KeyProof([0; 8])),
        };
        let probe = Beacon { kind: BeaconKind::Probe, name: Name::fitted("a"), ..answer.clone() };
        assert!(answer.encode().len() <= probe.encode().len());
        assert_eq!(serde_json::from_slice::<Beacon>(&probe.encode()).unwrap(), probe);
    }
}
