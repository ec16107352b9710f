//! The notices that tell a session what has become of its mail. The store decides when each is due.

use waystation_protocol::{
    delivery::{Stage, Why},
    ids::{CollabId, Cursor, MsgId, SeatId},
    mail::Letter,
    notice::{Event, Notice, ReadyCall},
    text::clip,
    to_json,
};

/// How much of a message its receiver is shown while the message waits for its files.
const PREVIEW_CHARS: usize = 300;

/// The last stage of mail that will get no further.
/// It has failed only if it certainly did not arrive, because its sender may then send it again.
pub fn final_stage(may_have_arrived: bool) -> Stage {
    if may_have_arrived { Stage::Unconfirmed } else { Stage::Failed }
}

pub fn delivery_failed(receiver: &SeatId, stage: Stage, why: Why, ids: &[MsgId]) -> Notice {
    let outcome = if why.is_lack_of_files() {
        "came without its files to"
    } else if stage == Stage::Failed {
        "did not reach"
    } else {
        "could not be confirmed as reaching"
    };
    let about_msg_id = if let [only] = ids { Some(*only) } else { None };
    let ids: Vec<_> = ids.iter().map(MsgId::to_string).collect();
    let notice = Event::DeliveryFailed.saying(format!(
        "Your mail {outcome} {} on station {} ({stage}: {why}). msgId: {}",
        receiver.session.described(),
        receiver.station.fingerprint(),
        ids.join(", "),
    ));
    Notice { about_msg_id, ..notice }
}

pub fn files_missing(collab: CollabId, letter: &Letter, why: Why) -> Notice {
    let cause = match why {
        Why::FileQuota => {
            "they would pass fileQuotaMB, which is what one station may keep under files/ in the data root"
        }
        _ => "they could not be fetched",
    };
    let text = format!(
        "Message {} from {} has come without its files: {cause}. Its sender is told.",
        letter.message.msg_id,
        letter.from.label()
    );
    Event::FilesMissing.asking(text, read_unread(collab))
}

pub fn files_delayed(Letter { message, from, .. }: &Letter) -> Notice {
    let text = format!(
        "A message of type {} from {} waits for its files, which cannot be fetched at present. It follows once they are here. It begins: {}",
        message.kind,
        from.label(),
        to_json(&clip(message.text.as_str(), PREVIEW_CHARS))
    );
    Notice { task_id: message.work.task_id.clone(), ..Event::FilesDelayed.saying(text) }
}

pub fn mail_inherited(collab: CollabId, pushed: usize) -> Notice {
    let text =
        format!("Mail that was pushed to the last master, who may not have read it: {pushed}.");
    Event::DispatchMailInherited.asking(text, read_unread(collab))
}

pub fn unmuted(collab: CollabId, missed: usize) -> Notice {
    Event::Unmuted.asking(format!("Messages missed while muted: {missed}."), read_unread(collab))
}

fn read_unread(collab_id: CollabId) -> ReadyCall {
    ReadyCall::CheckInbox { collab_id, unread: true }
}

/// Stands in a push for the entry at `cursor`.
pub fn too_long_to_push(cursor: Cursor) -> Notice {
    let after = cursor.0 - 1;
    Event::CatchUp.saying(format!(
        "An entry of your inbox is too long to show here. Read it with ws_check_inbox {{\"after\":{after},\"limit\":1}}."
    ))
}
