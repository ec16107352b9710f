//! The tool `ws_view_ledger`, which shows a collab's members and a page of its history.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    budget::Budget,
    error::Failure,
    ids::{CollabId, SessionCode, SessionId},
    mail::Content,
    session::Toolset,
    task::TaskId,
    text::Search,
};
use waystation_rules::{
    arguments::LedgerPage,
    collab::{Ledger, ReadLedger},
    dispatch::TaskPage,
    forum::{ForumView, PostRow},
    managed::LedgerView,
};
use waystation_store::{
    log,
    messages::{self, HistoryRow},
    tx::Tx,
};

use super::{
    Context, Tool,
    arguments::{Limit, limit_or_default},
};
use crate::messages::InboxEntry;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ViewLedger {
    collab_id: CollabId,
    /// Board entries, posts or messages to return. Default: 50.
    limit: Option<Limit>,
    /// A seq: return only those before it.
    before: Option<u32>,
    /// From an earlier result: return only the tasks after it.
    after_task: Option<TaskId>,
    /// Only those that hold all of these words, in any language.
    query: Option<Search>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum View {
    Managed(Box<LedgerView>),
    Forum {
        #[serde(flatten)]
        forum: Box<ForumView>,
        posts: Vec<PostRow>,
        /// Set if there are older posts.
        #[serde(skip_serializing_if = "Option::is_none")]
        before: Option<u32>,
        more: bool,
    },
    Dispatch {
        #[serde(flatten)]
        tasks: Box<TaskPage>,
        messages: Vec<Row>,
        /// Set if there are older messages.
        #[serde(skip_serializing_if = "Option::is_none")]
        before: Option<u32>,
        more: bool,
    },
}

#[derive(Serialize)]
pub struct Row {
    seq: u32,
    #[serde(flatten)]
    entry: InboxEntry,
    to: Vec<SessionCode>,
}

impl Tool for ViewLedger {
    const NAME: &'static str = "ws_view_ledger";
    const ABOUT: &'static str = "A managed collab's topic, members with their presence, board of \
        progress messages, and history. A forum's members and newest posts. A dispatch group's tasks, \
        open ones first, and newest messages.";
    const READ_ONLY: bool = true;
    type Output = View;

    fn unused_arguments(toolset: Toolset) -> &'static [&'static str] {
        match toolset {
            Toolset::Plain => &["afterTask"],
            Toolset::Worker | Toolset::Master => &[],
        }
    }

    async fn run(self, cx: &mut Context) -> Result<View, Failure> {
        let Self { collab_id, limit, mut before, after_task, query } = self;
        // Nothing comes before 0, so a model that sends it has only filled in the field.
        if before == Some(0) {
            before = None;
        }
        let page = LedgerPage {
            limit: limit_or_default(limit),
            before,
            after_task,
            search: query.unwrap_or_default(),
        };
        let query = ReadLedger { reader: cx.session.clone(), page: page.clone() };
        match cx.query(collab_id, query).await? {
            Ledger::Managed(view) => with_board(cx, view, page).await,
            Ledger::Forum(view) => with_posts(cx, collab_id, view, page).await,
            Ledger::Dispatch(tasks) => with_messages(cx, collab_id, tasks, page).await,
        }
    }
}

/// The newest rows that fit in a result.
struct Newest<T> {
    rows: Vec<T>,
    limit: usize,
    budget: Budget,
    /// Set if there are older ones.
    before: Option<u32>,
}

impl<T: Serialize> Newest<T> {
    fn new(limit: usize, budget: Budget) -> Self {
        Self { rows: Vec::new(), limit, budget, before: None }
    }

    /// Takes the next older row, and returns whether there was room for it.
    fn offer(&mut self, seq: u32, row: T) -> bool {
        if self.rows.len() == self.limit || !self.budget.admits(&row) {
            self.before = Some(seq + 1);
            return false;
        }
        self.before = None;
        self.rows.push(row);
        true
    }

    fn finish(mut self) -> (Vec<T>, Option<u32>) {
        self.rows.reverse();
        (self.rows, self.before)
    }
}

async fn with_board(
    cx: &Context,
    mut view: Box<LedgerView>,
    page: LedgerPage,
) -> Result<View, Failure> {
    let is_search = !page.search.is_empty();
    let cut = move || {
        view.cut_to(&page);
        View::Managed(view)
    };
    // A search needs no store, but must keep off the actors' thread as any other does.
    if is_search { Ok(cx.hub.read_long(move |_| Ok(cut())).await?) } else { Ok(cut()) }
}

async fn with_posts(
    cx: &Context,
    id: CollabId,
    mut forum: Box<ForumView>,
    page: LedgerPage,
) -> Result<View, Failure> {
    if page.before.is_some() || !page.search.is_empty() {
        forum.members.clear();
    }
    let view = forum.clone();
    let total = forum.horizon.posts;
    let newest = page.before.map_or(total, |before| before.saturating_sub(1).min(total));
    let data_dir = cx.hub.data_dir().to_owned();
    let read = cx.hub.read_long(move |tx| {
        let mut posts = Newest::new(page.limit, Budget::beside(&view));
        let mut seqs = (1..=newest).rev();
        log::posts(tx, id, view.horizon.arrival, total - newest, |entry_id, signed| {
            let row = seqs.next().and_then(|seq| view.row(entry_id, seq, &signed, &data_dir));
            match row {
                Some(row) if page.search.finds(row.text.as_str()) => posts.offer(row.seq, row),
                _ => true,
            }
        })?;
        Ok(posts.finish())
    });
    let (posts, before) = read.await?;
    Ok(View::Forum { forum, posts, before, more: before.is_some() })
}

async fn with_messages(
    cx: &Context,
    id: CollabId,
    tasks: Box<TaskPage>,
    page: LedgerPage,
) -> Result<View, Failure> {
    let wants_messages = page.after_task.is_none() || page.before.is_some();
    let party = if tasks.sees_all { None } else { Some(cx.session.clone()) };
    let room = Budget::beside(&tasks);
    let data_dir = cx.hub.data_dir().to_owned();
    let read = move |tx: &Tx| {
        let mut rows = Newest::new(page.limit, room);
        // It returns whether to go on to the next older message.
        let take = |HistoryRow { seq, ts, letter, to }| {
            let msg_id = letter.message.msg_id;
            let content = Content::Letter(letter);
            if !content.is_found_by(&page.search) {
                return true;
            }
            let entry = InboxEntry::new(msg_id, id, ts, content, &data_dir);
            let to = to.iter().map(SessionId::code).collect();
            rows.offer(seq, Row { seq, entry, to })
        };
        messages::history(tx, id, party.as_ref(), page.before, take)?;
        Ok(rows.finish())
    };
    let (messages, before) =
        if wants_messages { cx.hub.read_long(read).await? } else { (Vec::new(), None) };
    Ok(View::Dispatch {
        more: before.is_some() || tasks.after_task.is_some(),
        tasks,
        messages,
        before,
    })
}
