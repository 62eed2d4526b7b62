//! How a declaration becomes a field, and how the field's type decides what is read.

use std::net::IpAddr;
use std::time::Duration;

use super::reader::{Item, Reader};
use super::registries::ForHost;
use super::setting::{Kind, Setting};
use super::{Port, Ranges, Skip, Sourced, Span, Sysctl};
use crate::values::{Error, Image, Known, Secret, Version};

/// Makes a struct, the list of its settings, and its reader. A field without a declaration is another such struct.
/// `computed` fields start as their `Default`, and are filled in once the rest is read.
macro_rules! settings {
    (
        pub struct $name:ident {
            $($(#[doc = $doc:literal])* $vis:vis $field:ident: $type:ty $(= $key:literal $({ $($options:tt)+ })?)?,)+
        }
        $(computed { $($(#[$meta:meta])* $computed_vis:vis $computed:ident: $computed_type:ty,)+ })?
    ) => {
        #[derive(Debug)]
        pub struct $name {
            $($(#[doc = $doc])* $vis $field: $type,)+
            $($($(#[$meta])* $computed_vis $computed: $computed_type,)+)?
        }

        impl $name {
            pub(super) fn declared() -> Vec<super::Setting> {
                let mut all = Vec::new();
                $(all.extend(settings!(@declare $type, [$($doc),*] $(, $key, $($($options)+)?)?));)+
                all
            }

            pub(super) fn read(reader: &super::reader::Reader) -> Known<Self> {
                Ok(Self {
                    $($field: settings!(@read reader, $type $(, $key)?)?,)+
                    $($($computed: Default::default(),)+)?
                })
            }
        }
    };
    (@declare $type:ty, $doc:tt) => { <$type>::declared() };
    (@declare $type:ty, $doc:tt, $key:literal, $($option:ident: $value:expr),* $(,)?) => {
        [super::Setting { key: $key, doc: &$doc, $($option: $value.into(),)* ..super::field::setting::<$type>() }]
    };
    (@read $reader:ident, $type:ty) => { <$type>::read($reader) };
    (@read $reader:ident, $type:ty, $key:literal) => { $reader.get($key) };
}
pub(super) use settings;

/// The type of one value.
pub(super) trait Value: Sized {
    const KIND: Kind = Kind::Text;

    fn read(item: &Item) -> Known<Self>;
}

/// Makes a `Value` of a type that has `FromStr`.
macro_rules! from_str {
    ($type:ty: $kind:expr) => {
        impl super::field::Value for $type {
            const KIND: super::Kind = $kind;

            fn read(item: &super::reader::Item) -> crate::values::Known<Self> {
                item.parse()
            }
        }
    };
    ($($type:ty),+) => { $(super::field::from_str!($type: super::Kind::Text);)+ };
}
pub(super) use from_str;

from_str!(bool: Kind::Bool);
from_str!(String, u16, std::num::NonZeroU16, IpAddr, Image, ForHost, Port, Ranges, Skip, Sysctl);

impl<T: Value> Value for Sourced<T> {
    const KIND: Kind = T::KIND;

    fn read(item: &Item) -> Known<Self> {
        Ok(Self::new(T::read(item)?, item.source.clone()))
    }
}

impl Value for Duration {
    fn read(item: &Item) -> Known<Self> {
        item.parse().map(|Span(span)| span)
    }
}

impl Value for Version {
    fn read(item: &Item) -> Known<Self> {
        item.version()
    }
}

impl Value for Secret {
    fn read(item: &Item) -> Known<Self> {
        Ok(Self::new(item.text))
    }
}

/// The type of a field: an optional value, a value with a default, or a list.
pub(super) trait Field: Sized {
    const KIND: Kind = Kind::Text;
    const DEFAULT: Option<&str> = None;

    fn read(reader: &Reader, setting: &Setting) -> Known<Self>;
}

/// What follows from a field's type alone.
pub(super) fn setting<T: Field>() -> Setting {
    Setting { kind: T::KIND, default: T::DEFAULT, ..Setting::default() }
}

impl<T: Value> Field for Option<T> {
    const KIND: Kind = T::KIND;

    fn read(reader: &Reader, setting: &Setting) -> Known<Self> {
        reader.strongest(setting)
    }
}

impl<T: Value> Field for T {
    const KIND: Kind = T::KIND;
    const DEFAULT: Option<&str> = if matches!(T::KIND, Kind::Bool) { Some("false") } else { None };

    fn read(reader: &Reader, setting: &Setting) -> Known<Self> {
        reader.strongest(setting)?.ok_or_else(|| Error::usage(format!("`{}` has no default", setting.key)))
    }
}

impl<T: Value> Field for Vec<T> {
    const KIND: Kind = Kind::List;

    fn read(reader: &Reader, setting: &Setting) -> Known<Self> {
        reader.all(setting)
    }
}

/// Ranges are one value: a stronger layer replaces them, and does not add to them.
impl Field for Vec<ipnet::IpNet> {
    fn read(reader: &Reader, setting: &Setting) -> Known<Self> {
        Ok(reader.strongest(setting)?.map_or(Vec::new(), |Ranges(ranges)| ranges))
    }
}
