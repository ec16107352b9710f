//! The JSON schemas of the types that tools' arguments hold.

use schemars::{JsonSchema, Schema};

use crate::{
    glob::Glob,
    ids::{ClaimId, CollabId, ConfirmToken, InviteId, MsgId, OfferId, StationId},
    task::{List, MAX_LIST_ITEMS, TaskId},
    text::{Line, MAX_MESSAGE_CHARS, Search, Text},
    worker_name::WorkerName,
};

/// A message's limit depends on its mode, so only that of a short text is shown.
impl<const MAX: usize> JsonSchema for Text<MAX> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("Text{MAX}").into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> Schema {
        if MAX < MAX_MESSAGE_CHARS {
            Line::<MAX>::json_schema(generator)
        } else {
            String::json_schema(generator)
        }
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("List{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> Schema {
        schemars::json_schema!({ "type": "array", "items": T::json_schema(generator), "maxItems": MAX_LIST_ITEMS })
    }
}

macro_rules! string_schemas {
    ($($name:ty $(where $generic:ident)?),+) => {$(
        impl$(<const $generic: usize>)? JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> Schema {
                schemars::json_schema!({ "type": "string" $(, "maxLength": $generic)? })
            }
        }
    )+};
}

string_schemas!(Glob, WorkerName, Search, ClaimId, CollabId, ConfirmToken, InviteId, MsgId, OfferId, StationId, TaskId, Line<MAX> where MAX);
