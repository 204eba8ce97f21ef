//! A borrowed view of a JSON body that never fails on a shape: what is absent reads as empty.
//!
//! Derived types would not replace it: a field has many shapes, and a rejection quotes the message at
//! fault with its unknown fields, in their order.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::messages::shorten;

#[derive(Debug)]
pub(super) enum LazyJson<'a> {
    Null,
    Bool(bool),
    /// Any number but a count reads as 0.
    Count(u64),
    Text(Cow<'a, str>),
    List(Vec<LazyJson<'a>>),
    Object(Vec<(Cow<'a, str>, LazyJson<'a>)>),
    /// The value of a field that [`is_raw`], as it was written.
    Raw(&'a str),
}

/// Whether a field holds the user's own JSON, which passes through unread.
fn is_raw(key: &str, at_root: bool) -> bool {
    match key {
        "tools" | "text" => at_root,
        "input" | "args" | "response" | "schema" => !at_root,
        "responseSchema" | "responseJsonSchema" | "response_schema" | "response_json_schema" => {
            true
        }
        _ => false,
    }
}

impl<'a> LazyJson<'a> {
    pub(super) fn parse(text: &'a str) -> serde_json::Result<Self> {
        Reader { at_root: true }.read(text)
    }

    /// A field that was kept [raw](Self::raw).
    pub(super) fn parse_part(text: &'a str) -> Self {
        INNER.read(text).unwrap_or(Self::Null)
    }

    /// An object's fields, as they were written.
    pub(super) fn raw_fields(text: &str) -> Option<BTreeMap<String, &RawValue>> {
        serde_json::from_str(text).ok()
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Null | Self::Raw("null"))
    }

    pub(super) fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub(super) fn count(&self) -> u64 {
        if let Self::Count(count) = self { *count } else { 0 }
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn text(&self) -> &str {
        self.as_text().unwrap_or_default()
    }

    pub(super) fn raw(&self) -> Option<&'a str> {
        if let Self::Raw(raw) = self { Some(*raw).filter(|raw| *raw != "null") } else { None }
    }

    /// A list's items. A lone value stands for a list of one, as the providers often allow.
    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::Null => &[],
            Self::List(items) => items,
            lone => std::slice::from_ref(lone),
        }
    }

    pub(super) fn or<'b>(&'b self, other: &'b Self) -> &'b Self {
        if self.is_null() { other } else { self }
    }

    /// One line for a failure message, with long values cut.
    pub(super) fn brief(&self) -> String {
        let joined = |items: Vec<String>| shorten(&items.join(", "), 400).into_owned();
        match self {
            Self::Null => "null".to_owned(),
            Self::Bool(value) => value.to_string(),
            Self::Count(count) => count.to_string(),
            Self::Text(text) => format!("{:?}", shorten(text, 80)),
            Self::Raw(raw) => shorten(raw, 80).replace(['\n', '\r'], " "),
            Self::List(items) => format!("[{}]", joined(items.iter().map(Self::brief).collect())),
            Self::Object(fields) => {
                let fields =
                    fields.iter().map(|(key, value)| format!("{key:?}: {}", value.brief()));
                format!("{{{}}}", joined(fields.collect()))
            }
        }
    }
}

impl<'a> Index<&str> for LazyJson<'a> {
    type Output = LazyJson<'a>;

    fn index(&self, key: &str) -> &Self {
        let Self::Object(fields) = self else { return &LazyJson::Null };
        fields.iter().find(|(name, _)| name == key).map_or(&LazyJson::Null, |(_, value)| value)
    }
}

#[derive(Clone, Copy)]
struct Reader {
    at_root: bool,
}

const INNER: Reader = Reader { at_root: false };

impl Reader {
    fn read(self, text: &str) -> serde_json::Result<LazyJson<'_>> {
        let mut input = serde_json::Deserializer::from_str(text);
        let json = self.deserialize(&mut input)?;
        input.end().map(|()| json)
    }
}

impl<'de> DeserializeSeed<'de> for Reader {
    type Value = LazyJson<'de>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<LazyJson<'de>, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader {
    type Value = LazyJson<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<LazyJson<'de>, E> {
        Ok(LazyJson::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<LazyJson<'de>, E> {
        Ok(LazyJson::Bool(value))
    }

    fn visit_u64<E>(self, count: u64) -> Result<LazyJson<'de>, E> {
        Ok(LazyJson::Count(count))
    }

    fn visit_i64<E>(self, _: i64) -> Result<LazyJson<'de>, E> {
        Ok(LazyJson::Count(0))
    }

    fn visit_f64<E>(self, _: f64) -> Result<LazyJson<'de>, E> {
        Ok(LazyJson::Count(0))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<LazyJson<'de>, E> {
        Ok(LazyJson::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<LazyJson<'de>, E> {
        Ok(LazyJson::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<LazyJson<'de>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(INNER)? {
            items.push(item);
        }
        Ok(LazyJson::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<LazyJson<'de>, A::Error> {
        let mut fields = Vec::new();
        while let Some(LazyJson::Text(key)) = object.next_key_seed(INNER)? {
            let seed = Field { raw: is_raw(&key, self.at_root) };
            fields.push((key, object.next_value_seed(seed)?));
        }
        Ok(LazyJson::Object(fields))
    }
}

struct Field {
    raw: bool,
}

impl<'de> DeserializeSeed<'de> for Field {
    type Value = LazyJson<'de>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<LazyJson<'de>, D::Error> {
        if self.raw {
            <&RawValue>::deserialize(input).map(|raw| LazyJson::Raw(raw.get()))
        } else {
            INNER.deserialize(input)
        }
    }
}
