//! What one station writes and another may pass on. The signed text never changes on its way.

use std::{marker::PhantomData, sync::Arc};

use ed25519_dalek::{Signer as _, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    ids::{CollabId, KeyProof, RunId, Signature, StationId, StationKey, digest},
    is_default, to_json,
};

/// Something that stations sign.
pub trait Signable: Serialize + DeserializeOwned {
    /// Signed along with it, so that no signature counts for another kind of thing.
    const PURPOSE: &str;
}

/// This station's secret key.
pub struct Signer(SigningKey);

impl Signer {
    pub fn from_secret(secret: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(secret))
    }

    pub fn key(&self) -> StationKey {
        StationKey(self.0.verifying_key().to_bytes())
    }

    pub fn sign<T: Signable>(&self, collab: CollabId, value: &T) -> Signed<T> {
        self.sign_text(collab, to_json(value))
    }

    pub fn sign_text<T: Signable>(&self, collab: CollabId, text: String) -> Signed<T> {
        Signed {
            seal: self.seal::<T>(collab, &text),
            body: text.into(),
            detached: (),
            of: PhantomData,
        }
    }

    /// Proves to another core with the same key that this one has the secret key. Ed25519 always
    /// gives the same signature for the same text, so the other core checks the proof by making it
    /// too.
    pub fn prove(&self, nonce: u32, run: RunId) -> KeyProof {
        let signature = self.0.sign(format!("waystation probe\n{nonce}\n{run}").as_bytes());
        KeyProof(digest(&[&signature.to_bytes()]))
    }

    pub(super) fn seal<T: Signable>(&self, collab: CollabId, text: &str) -> Seal {
        let sig = Signature(self.0.sign(message::<T>(collab, text).as_bytes()).to_bytes());
        Seal { key: self.key(), sig }
    }
}

fn message<T: Signable>(collab: CollabId, text: &str) -> String {
    format!("waystation {}\n{collab}\n{text}", T::PURPOSE)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    pub key: StationKey,
    pub sig: Signature,
}

impl Seal {
    pub(super) fn covers<T: Signable>(&self, collab: CollabId, text: &str) -> bool {
        let message = message::<T>(collab, text);
        let signature = ed25519_dalek::Signature::from_bytes(&self.sig.0);
        let Ok(key) = VerifyingKey::from_bytes(&self.key.0) else { return false };
        // The strict check refuses a second signature that is derived from a genuine one.
        key.verify_strict(message.as_bytes(), &signature).is_ok()
    }
}

/// A `T` as JSON text, with a signature that has yet to be checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(
    serialize = "D: Serialize + Default + PartialEq",
    deserialize = "D: DeserializeOwned + Default"
))]
pub struct Signed<T, D = ()> {
    pub body: Arc<str>,
    pub seal: Seal,
    /// Data that travels with it but is not signed, so that it can be removed without breaking the
    /// signature.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detached: D,
    #[serde(skip)]
    of: PhantomData<T>,
}

impl<T> Signed<T> {
    pub fn beside<D>(self, detached: D) -> Signed<T, D> {
        Signed { body: self.body, seal: self.seal, detached, of: PhantomData }
    }
}

impl<T: Signable, D> Signed<T, D> {
    pub fn signer(&self) -> StationId {
        self.seal.key.id()
    }

    pub fn is_genuine(&self, collab: CollabId) -> bool {
        self.seal.covers::<T>(collab, &self.body)
    }

    /// What it says, whether or not it is genuine.
    pub fn read(&self) -> Option<T> {
        serde_json::from_str(&self.body).ok()
    }

    pub(super) fn hash(&self, collab: CollabId) -> [u8; 32] {
        digest(&[&self.seal.key.0, message::<T>(collab, &self.body).as_bytes()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Note<const OTHER: bool>(u8);

    impl<const OTHER: bool> Signable for Note<OTHER> {
        const PURPOSE: &str = if OTHER { "other" } else { "note" };
    }

    #[test]
    fn a_signature_covers_the_text_its_collab_and_its_purpose() {
        let signer = Signer::from_secret(&[1; 32]);
        let collab = CollabId(uuid::Uuid::nil());
        let signed = signer.sign(collab, &Note::<false>(1));
        assert!(signed.is_genuine(collab) && !signed.is_genuine(CollabId(uuid::Uuid::max())));
        assert!(!signed.seal.covers::<Note<true>>(collab, &signed.body));
        assert!(!Signed { body: "2".into(), ..signed }.is_genuine(collab));
    }
}
