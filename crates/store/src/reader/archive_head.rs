//! Reads an archive only up to its messages, which is enough to list it or to find it by name.

use std::{fmt, fs::File, io::BufReader, path::Path};

use flate2::read::GzDecoder;
use serde::de::{Deserializer as _, IgnoredAny, MapAccess, Visitor};
use waystation_protocol::{ids::CollabId, time::Timestamp};
use waystation_rules::{
    collab::{Collab, Saved},
    mode::Rows,
    view::CollabView,
};

use super::Reader;

/// The fields that every release writes before `messages`.
#[derive(Default)]
struct Head {
    id: Option<CollabId>,
    archived_at: Option<Timestamp>,
    record: Option<Saved>,
    rows: Rows,
    is_whole: bool,
}

impl<'de> Visitor<'de> for &mut Head {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an archive")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "collabId" => self.id = map.next_value()?,
                "archivedAt" => self.archived_at = map.next_value()?,
                "record" => self.record = map.next_value()?,
                "board" => self.rows.board = map.next_value()?,
                "tasks" => self.rows.tasks = map.next_value()?,
                "messages" => {
                    self.is_whole = true;
                    break;
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl Reader {
    /// Returns the view of the archive at `path`, or None if that cannot be read.
    pub fn archived_view(&self, path: &Path) -> Option<CollabView> {
        let unzipped = BufReader::new(GzDecoder::new(File::open(path).ok()?));
        let mut json = serde_json::Deserializer::from_reader(unzipped);
        let mut head = Head::default();
        // The parser fails when the rest is left unread, so only `is_whole` tells of success.
        let _ = json.deserialize_map(&mut head);
        if !head.is_whole {
            return None;
        }

        let view = Collab::load(head.record?, head.rows).view(self.me);
        Some(CollabView { id: head.id?, archived_at: head.archived_at, ..view })
    }
}
