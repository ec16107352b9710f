//! The files of the dsh-waystone plugin: `global/v1/assertions/*.jsonl`, and the same under `ws/<key>`.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use waystation_protocol::{
    memory::{self, Anchor, Kind, Record, RecordId, Strength, Thread, ThreadId},
    memory_draft::DraftSource,
    time::Timestamp,
};

use super::{Owner, Source, SourceError, check};

#[derive(Deserialize)]
struct Line {
    v: Option<u32>,
    id: Option<String>,
    #[serde(deserialize_with = "time")]
    ts: Timestamp,
    kind: String,
    body: Option<String>,
    criteria: Option<String>,
    next: Option<String>,
    topic_id: Option<ThreadId>,
    new_topic: Option<String>,
    topic: Option<String>,
    anchor: Option<PluginAnchor>,
    source: Option<DraftSource>,
    strength: Option<Strength>,
    confidence: Option<Value>,
    #[serde(default, deserialize_with = "one_or_more")]
    suspect: Vec<String>,
    supersedes: Option<RecordId>,
    #[serde(default, deserialize_with = "one_or_more")]
    retracts: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    target: Vec<String>,
    reason: Option<String>,
}

/// Its hash is not ours, so an imported anchor is stale only once its line is gone.
#[derive(Deserialize)]
struct PluginAnchor {
    path: Option<String>,
    line: Option<u32>,
    url: Option<String>,
}

/// Milliseconds since 1970, or RFC 3339.
fn time<'de, D: Deserializer<'de>>(input: D) -> Result<Timestamp, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected milliseconds or an RFC 3339 time")]
    enum Given {
        Millis(f64),
        Text(Timestamp),
    }

    Ok(match Given::deserialize(input)? {
        Given::Millis(millis) => Timestamp::from_millis(millis as u64),
        Given::Text(time) => time,
    })
}

enum Item {
    Name(ThreadId, String),
    Record(Box<Record>),
}

/// Empty strings mean absent, at any depth.
fn drop_blanks(fields: &mut Map<String, Value>) {
    fields.retain(|_, value| *value != "" && !value.is_null());
    for inner in fields.values_mut().filter_map(Value::as_object_mut) {
        drop_blanks(inner);
    }
}

fn convert(mut fields: Map<String, Value>, is_global: bool) -> Result<Item, String> {
    let closes_thread = fields.get("next").is_some_and(|next| *next == "");
    drop_blanks(&mut fields);
    let own_id = RecordId::derive(&[waystation_protocol::to_json(&fields).as_bytes()]);
    let line: Line = serde_path_to_error::deserialize(fields).map_err(|error| error.to_string())?;
    if let Some(version) = line.v
        && version != 1
    {
        return Err(format!("its format is {version}, not 1"));
    }

    let bad_id = |error| format!("id: {error}");
    let kind = match line.kind.as_str() {
        "topic" => {
            return Ok(Item::Name(
                line.id.unwrap_or_default().parse().map_err(bad_id)?,
                line.body.ok_or("it has no body")?,
            ));
        }
        "expire" => None,
        kind => Some(kind.parse::<Kind>().map_err(|_| format!("its kind {kind:?} is unknown"))?),
    };
    let id = match line.id.unwrap_or_default().parse() {
        Err(_) if kind.is_none() => own_id,
        id => id.map_err(bad_id)?,
    };

    let name = line.new_topic.or(line.topic);
    let of_name = |name: &String| {
        format!("tp_{:.6}", sha1_smol::Sha1::from(name).digest().to_string()).parse().ok()
    };
    let is_state = kind == Some(Kind::State);
    let thread = match (line.topic_id, &name) {
        (Some(thread), _) => Some(thread),
        (None, Some(name)) => name.parse().ok().or_else(|| of_name(name)),
        // A state from before there were threads is a thread of its own.
        (None, None) if is_state => Some(ThreadId::derive(&[id.to_string().as_bytes()])),
        (None, None) => None,
    };

    let body = if kind.is_some() { line.body.unwrap_or_default() } else { String::new() };
    let next = match line.next {
        None if is_state && !closes_thread => Some("not recorded".into()),
        next => next,
    };
    let ends = line.retracts.iter().chain(&line.target).map(|id| id.parse().map_err(bad_id));
    let record = Record {
        kind,
        body,
        criteria: line.criteria,
        next,
        thread: thread.map(|id| Thread {
            name: name.unwrap_or_else(|| id.to_string()),
            id,
            step: 0,
            follows: None,
        }),
        anchor: match line.anchor {
            Some(PluginAnchor { path: Some(path), line, .. }) => Anchor::File {
                path: path.replace('\\', "/").trim_start_matches("./").into(),
                line,
                hash: None,
                twins: 0,
            },
            Some(PluginAnchor { url: Some(url), .. }) => Anchor::Url { url },
            _ => Anchor::Turn,
        },
        source: line.source.map(|DraftSource { author, quote }| memory::Source {
            author,
            quote,
            ..Default::default()
        }),
        // The plugin has checked each rule's quote.
        strength: if kind == Some(Kind::Rule) {
            Strength::UserSaid
        } else {
            line.strength.unwrap_or_default()
        },
        confidence: line
            .confidence
            .and_then(|given| given.as_f64())
            .map(|confidence| confidence.clamp(0.0, 1.0) as f32),
        suspect: line.suspect.iter().filter_map(|suspect| suspect.parse().ok()).collect(),
        supersedes: line.supersedes,
        retracts: ends.collect::<Result<_, _>>()?,
        reason: line.reason,
        ..Record::blank(id, line.ts)
    };
    check(&record, is_global)?;
    Ok(Item::Record(Box::new(record)))
}

/// Lists a folder in order of name. A missing folder counts as empty.
fn children(dir: &Path) -> Result<Vec<PathBuf>, SourceError> {
    let listed = fs::read_dir(dir)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    match listed {
        Ok(mut paths) => {
            paths.sort();
            Ok(paths)
        }
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(Vec::new())
        }
        Err(error) => Err(SourceError::Io(dir.into(), error)),
    }
}

pub(super) fn read(root: &Path, source: &mut Source) -> Result<(), SourceError> {
    let keyed = children(&root.join("ws"))?.into_iter();
    let keyed = keyed
        .map(|dir| (Owner::Key(dir.file_name().unwrap_or_default().to_string_lossy().into()), dir));
    for (owner, dir) in keyed.chain([(Owner::Global, root.join("global"))]) {
        let mut names = BTreeMap::new();
        let mut records = Vec::new();
        let files = children(&dir.join("v1/assertions"))?;
        for file in files
            .iter()
            .filter(|file| file.extension().is_some_and(|extension| extension == "jsonl"))
        {
            for item in source.read_lines(file, |fields| convert(fields, owner == Owner::Global))? {
                match item {
                    Item::Name(id, name) => {
                        names.insert(id, name);
                    }
                    Item::Record(record) => records.push(*record),
                }
            }
        }
        if !records.is_empty() {
            source
                .records_by_owner
                .entry(owner)
                .or_default()
                .append(&mut put_in_order(records, names));
        }
    }
    Ok(())
}

/// Oldest first, with each thread under one name and its states numbered.
fn put_in_order(mut records: Vec<Record>, mut names: BTreeMap<ThreadId, String>) -> Vec<Record> {
    records.sort_by_key(|record| (record.kind.is_none(), record.ts));
    for thread in records.iter().filter_map(|record| record.thread.as_ref()) {
        let has_name = thread.name != thread.id.to_string();
        if has_name {
            names.entry(thread.id.clone()).or_insert_with(|| thread.name.clone());
        }
    }

    let mut steps = BTreeMap::<ThreadId, u32>::new();
    for record in &mut records {
        let Some(thread) = &mut record.thread else { continue };
        thread.name = names.get(&thread.id).unwrap_or(&thread.name).clone();
        if record.kind == Some(Kind::State) {
            let step = steps.entry(thread.id.clone()).or_default();
            *step += 1;
            thread.step = *step;
        }
    }
    records
}

fn one_or_more<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a text or a list of texts")]
    enum Given {
        One(Option<String>),
        More(Vec<String>),
    }

    let all = match Given::deserialize(input)? {
        Given::One(one) => one.into_iter().collect(),
        Given::More(more) => more,
    };
    Ok(all.into_iter().filter(|text| !text.trim().is_empty()).collect())
}
