//! One line of a session file, read in a single pass that copies none of its content.

use forefold_abi::entries::Size;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer};
use serde_json::value::RawValue;
use std::marker::PhantomData;

/// Pi does not validate entries, so any field may hold anything.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Field<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Field<'a> {
    pub fn get<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }

    fn bytes(self) -> usize {
        self.0.map_or(0, |raw| raw.get().len())
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
pub struct Line<'a> {
    pub r#type: Field<'a>,
    pub id: Field<'a>,
    pub parent_id: Field<'a>,
    pub first_kept_entry_id: Field<'a>,
    pub first_kept_entry_index: Field<'a>,
    pub target_id: Field<'a>,
    pub message: Objects<Message<'a>>,
    summary: Field<'a>,
    content: Objects<Block<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
pub struct Message<'a> {
    pub role: Field<'a>,
    content: Objects<Block<'a>>,
    output: Field<'a>,
    exclude_from_context: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Block<'a> {
    text: Field<'a>,
    thinking: Field<'a>,
    arguments: Field<'a>,
    data: Field<'a>,
}

impl Line<'_> {
    pub fn size(&self) -> Size {
        let message = self.message.found.first().filter(|message| message.exclude_from_context.get() != Some(true));
        let content = message.map_or(&self.content, |message| &message.content);
        let blocks: usize = content
            .found
            .iter()
            .map(|block| block.text.bytes() + block.thinking.bytes() + block.arguments.bytes())
            .sum();
        let bytes =
            blocks + content.text_bytes + self.summary.bytes() + message.map_or(0, |message| message.output.bytes());
        Size { bytes: bytes as u32, images: content.found.iter().filter(|block| block.data.bytes() > 0).count() as u32 }
    }
}

/// The objects in a value that should be one, or a list of them; or the length of the string that it is instead.
pub struct Objects<T> {
    pub found: Vec<T>,
    text_bytes: usize,
}

impl<T> Default for Objects<T> {
    fn default() -> Self {
        Self { found: Vec::new(), text_bytes: 0 }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Objects<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Collector(PhantomData))
    }
}

struct Collector<T>(PhantomData<T>);

macro_rules! ignore {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Self::Value, E> {
            Ok(Objects::default())
        }
    )*};
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Collector<T> {
    type Value = Objects<T>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        IgnoredAny.expecting(formatter)
    }

    ignore!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Objects::default())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Objects { found: Vec::new(), text_bytes: text.len() })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Ok(Objects { found: vec![T::deserialize(MapAccessDeserializer::new(map))?], text_bytes: 0 })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut all = Objects::default();
        while let Some(item) = items.next_element::<Objects<T>>()? {
            all.found.extend(item.found);
        }
        Ok(all)
    }
}
