//! Argument schemas in the flat form that every client reads: no `$ref`, and no list of types.

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Map, Value};

use crate::protocol::{
    glob::Glob,
    ids::{ClaimId, CollabId, ConfirmToken, InviteId, MsgId, OfferId, StationId},
    task::{List, MAX_LIST_ITEMS, TaskId},
    team::WorkerName,
    text::{Line, MAX_MESSAGE_CHARS, Search, Text},
};

/// Marks an argument whose empty value means something else than leaving it out.
pub const KEEPS_BLANK: &str = "x-keeps-blank";

/// `schema` as clients get it. Some of them refuse a keyword that they do not know.
pub fn published(schema: &Map<String, Value>) -> Map<String, Value> {
    let mut schema = Schema::from(schema.clone());
    RecursiveTransform(|part: &mut Schema| {
        if let Some(part) = part.as_object_mut() {
            part.shift_remove(KEEPS_BLANK);
        }
    })
    .transform(&mut schema);
    std::mem::take(schema.ensure_object())
}

pub fn flat<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
        .with_transform(RecursiveTransform(simplify));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let mut schema = std::mem::take(schema.ensure_object());
    schema.shift_remove("description");
    schema.entry("properties").or_insert_with(|| Map::new().into());
    schema
}

/// An optional argument is simply not required: null is accepted for it, but not advertised.
fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    for key in ["title", "format", "default", "additionalProperties"] {
        schema.shift_remove(key);
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Array(types)) = schema.get("type") {
        let plain = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
        schema.insert("type".into(), plain);
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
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
