//! Reading memory from elsewhere: an export, another store of ours, or the plugin's files.
//! Nothing here changes what it reads.

mod plugin;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use rusqlite::Connection;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use waystation_protocol::{
    memory::{Kind, Record},
    text::Line,
    workspace::Workspace,
};
use waystation_sqlite::OpenError;

use crate::{
    db::{Db, FILE_NAME, SCHEMA},
    ids::Place,
    secrets, sync,
};

/// Where the plugin keeps its data, below the home folder.
pub(crate) const PLUGIN_DIR: &str = ".dsh/waystone/data";
/// A longer line is reported, and not read.
pub const MAX_LINE_BYTES: usize = 200 * 1024;
// A record that does not fit in a page never reaches the paired stations. It can be longer than its
// line, because masks and default fields are added.
const _: () = assert!(MAX_LINE_BYTES + MAX_LINE_BYTES / 4 <= sync::PAGE_BYTES);
const MAX_FILE_BYTES: u64 = 1 << 30;

/// A line of an export.
#[derive(Serialize, Deserialize)]
pub struct Exported {
    /// None for the global rules.
    pub workspace: Option<Workspace>,
    pub record: Record,
}

impl Exported {
    pub fn all(records_by_owner: BTreeMap<Owner, Vec<Record>>) -> impl Iterator<Item = Self> {
        records_by_owner.into_iter().flat_map(|(owner, records)| {
            let workspace =
                if let Owner::Workspace(workspace) = owner { Some(workspace) } else { None };
            records.into_iter().map(move |record| Self { workspace: workspace.clone(), record })
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Global,
    Workspace(Workspace),
    /// The plugin keeps only a key, so its folder has to be found.
    Key(String),
}

#[derive(Debug, Serialize)]
pub struct Unreadable {
    pub file: String,
    pub line: usize,
    pub problem: String,
}

#[derive(Default)]
pub struct Source {
    /// The records, by their owner.
    pub records_by_owner: BTreeMap<Owner, Vec<Record>>,
    pub unreadable: Vec<Unreadable>,
    /// How many of its records had a secret, which is masked in `records_by_owner`.
    pub masked: usize,
    /// All that pruning removes.
    pub files: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error(
        "{0} holds no memory: expected an export, a memory.db, or the plugin's global and ws folders"
    )]
    Empty(PathBuf),
    #[error("cannot read {0}: {1}")]
    Io(PathBuf, io::Error),
    #[error("{0} cannot be used: {1}")]
    Store(PathBuf, OpenError),
}

/// The records of the `wanted` places of `db`, in the order of an export.
pub fn records_by_owner(
    db: &Db,
    wanted: impl Fn(Place) -> bool,
) -> rusqlite::Result<BTreeMap<Owner, Vec<Record>>> {
    db.view(|| {
        let mut owners = Vec::new();
        for listed in db.workspaces()? {
            owners.push((listed.place, Owner::Workspace(listed.workspace)));
        }
        owners.push((Place::GLOBAL, Owner::Global));

        let mut by_owner = BTreeMap::new();
        for (place, owner) in owners {
            if wanted(place) {
                by_owner.insert(owner, db.records(place)?);
            }
        }
        by_owner.retain(|_, records| !records.is_empty());
        Ok(by_owner)
    })
}

/// The store that `path` means: a data root, a memory folder or the file itself.
pub fn store_at(path: &Path) -> Option<PathBuf> {
    let candidates = [path.join(FILE_NAME), path.join("memory").join(FILE_NAME), path.into()];
    candidates
        .into_iter()
        .find(|file| file.extension().is_some_and(|extension| extension == "db") && file.is_file())
}

/// How many records `dir` holds, apart from those of the store in `in_use`.
pub(super) fn count_beside(dir: &Path, in_use: &Path) -> usize {
    let mut stored = 0;
    if dir != in_use
        && let Ok(db) = Db::read_only(dir)
    {
        stored = db.count_all().unwrap_or(0) as usize;
    }

    let mut source = Source::default();
    let _ = plugin::read(dir, &mut source);
    let in_plugin_files: usize = source.records_by_owner.values().map(Vec::len).sum();
    stored + in_plugin_files
}

impl Source {
    /// Reads all memory at `path`, except the store `own` that is imported into. That store may
    /// share its folder with the plugin's files.
    pub fn read(path: &Path, own: &Path) -> Result<Self, SourceError> {
        let mut source = Self::default();
        fs::metadata(path).map_err(|error| SourceError::Io(path.into(), error))?;
        let is_own = |file: &PathBuf| {
            dunce::canonicalize(own)
                .is_ok_and(|own| dunce::canonicalize(file).is_ok_and(|file| file == own))
        };
        match store_at(path) {
            Some(file) if !is_own(&file) => {
                source.read_store(&file).map_err(|error| SourceError::Store(file, error))?
            }
            None if !path.is_dir() => source.read_export(path)?,
            _ => {}
        }
        for dir in [path.into(), path.join("data"), path.join("waystone/data")] {
            plugin::read(&dir, &mut source)?;
        }

        source.bring_endings_behind_their_targets();
        for record in source.records_by_owner.values_mut().flatten() {
            if secrets::mask_all(record.texts_mut()) {
                source.masked += 1;
            }
        }
        if source.files.is_empty() { Err(SourceError::Empty(path.into())) } else { Ok(source) }
    }

    /// Puts each record that ends others after them, and with the same owner. A record ends only
    /// what its place holds already, and people sort and join their files.
    fn bring_endings_behind_their_targets(&mut self) {
        let global_rules = self.records_by_owner.get(&Owner::Global).into_iter().flatten();
        let global: BTreeSet<_> = global_rules.map(|rule| rule.id.clone()).collect();
        let ends_global = |record: &mut Record| {
            record.kind.is_none() && record.targets().all(|id| global.contains(id))
        };
        let mut global_endings = Vec::new();
        for (owner, records) in &mut self.records_by_owner {
            if matches!(owner, Owner::Key(_)) {
                global_endings.extend(records.extract_if(.., ends_global));
            }
        }
        self.records_by_owner.entry(Owner::Global).or_default().extend(global_endings);
        self.records_by_owner.retain(|_, records| !records.is_empty());

        for records in self.records_by_owner.values_mut() {
            let places: BTreeMap<_, _> =
                records.iter().enumerate().rev().map(|(at, record)| (&record.id, at)).collect();
            let is_early = |(at, record): (usize, &Record)| {
                record.targets().any(|id| places.get(id).is_some_and(|target| *target > at))
            };
            if records.iter().enumerate().any(is_early) {
                records.sort_by_key(|record| {
                    (record.kind.is_none(), record.ts, record.targets().count())
                });
            }
        }
    }

    /// Reads a copy of the store, because even a reader writes files beside a database.
    fn read_store(&mut self, file: &Path) -> Result<(), OpenError> {
        let copy = tempfile::tempdir()?;
        for ending in ["", "-wal", "-shm"] {
            let part = PathBuf::from(format!("{}{ending}", file.display()));
            if part.exists() {
                let mut original = fs::File::open(&part)?;
                let mut duplicate =
                    fs::File::create(copy.path().join(format!("{FILE_NAME}{ending}")))?;
                io::copy(&mut original, &mut duplicate)?;
                self.files.push(part);
            }
        }

        let connection = Connection::open(copy.path().join(FILE_NAME))?;
        SCHEMA.check_format(&connection)?;
        let db = Db::new(SCHEMA.prepare(connection)?.into())?;
        self.records_by_owner = records_by_owner(&db, |_| true)?;
        Ok(())
    }

    fn read_export(&mut self, file: &Path) -> Result<(), SourceError> {
        let check = |Exported { workspace, record }| {
            check(&record, workspace.is_none()).map(|()| (workspace, record))
        };
        for (workspace, record) in self.read_lines(file, check)? {
            // Only a client that has looked at a folder can say what is there.
            let workspace = workspace.map(|workspace| Workspace { site: None, ..workspace });
            let record = if record.is_erased { record.outline() } else { record };
            let owner = workspace.map_or(Owner::Global, Owner::Workspace);
            self.records_by_owner.entry(owner).or_default().push(record);
        }
        Ok(())
    }

    /// What `convert` makes of each line that is not blank. The others are noted as unreadable.
    fn read_lines<L: DeserializeOwned, T>(
        &mut self,
        file: &Path,
        convert: impl Fn(L) -> Result<T, String>,
    ) -> Result<Vec<T>, SourceError> {
        let read = || match fs::metadata(file)? {
            found if found.is_file() && found.len() <= MAX_FILE_BYTES => fs::read(file),
            _ => Err(io::Error::other("it is no plain file of up to 1 GiB")),
        };
        let bytes = read().map_err(|error| SourceError::Io(file.into(), error))?;
        let (text, _, has_bad_bytes) = encoding_rs::UTF_8.decode(&bytes);

        let mut items = Vec::new();
        for (at, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            let parsed = if line.len() > MAX_LINE_BYTES {
                Err(format!("it has more than {MAX_LINE_BYTES} bytes"))
            } else if has_bad_bytes && line.contains(char::REPLACEMENT_CHARACTER) {
                Err("it is not UTF-8".into())
            } else {
                serde_json::from_str(line)
                    .map_err(|error| error.to_string().replace("at line 1 column", "at column"))
            };
            match parsed.and_then(&convert) {
                Ok(item) => items.push(item),
                Err(problem) => {
                    let problem = Line::<300>::fitted(&problem).to_string();
                    self.unreadable.push(Unreadable {
                        file: file.display().to_string(),
                        line: at + 1,
                        problem,
                    });
                }
            }
        }
        self.files.push(file.into());
        Ok(items)
    }
}

/// Checks what the store relies on, in a record that no tool has checked.
fn check(record: &Record, is_global: bool) -> Result<(), String> {
    match record.kind {
        None if record.targets().next().is_none() => {
            Err("it has no kind, and ends no other record".into())
        }
        Some(_) if record.body.trim().is_empty() && !record.is_erased => {
            Err("it has no body".into())
        }
        Some(Kind::State) if record.thread.is_none() => {
            Err("it is a state without a thread".into())
        }
        Some(kind) if is_global && kind != Kind::Rule => {
            Err(format!("it is a {kind}, and only a rule can be global"))
        }
        _ => Ok(()),
    }
}
