//! What a person sends.

use std::path::Path;

use bytes::Bytes;
use serde_json::Value;

use crate::error::Error;
use crate::user_files::read_bytes;

/// A message from a person. Plain text converts into one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct UserMessage {
    /// Such as `m1`. The runtime sets it.
    pub id: String,
    /// What they typed.
    pub text: String,
    /// What their client attached to the request, such as a locale; `null` if nothing.
    pub client_data: Value,
    /// Their files.
    pub attachments: Vec<Attachment>,
}

impl UserMessage {
    /// A message of text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds the per-request data that a front end would.
    pub fn client_data(self, client_data: Value) -> Self {
        Self { client_data, ..self }
    }

    /// Adds a file.
    pub fn attach(mut self, file: Attachment) -> Self {
        self.attachments.push(file);
        self
    }
}

impl<T: Into<String>> From<T> for UserMessage {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// A file that goes with a message.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Attachment {
    /// What the app knows it by. If it is empty, the runtime counts up from `file_1`.
    pub id: String,
    /// Its name, with no folder.
    pub filename: String,
    /// Such as `application/pdf`.
    pub media_type: String,
    /// Its content.
    pub bytes: Bytes,
}

/// The types that providers take as input.
const MEDIA_TYPES: &[(&str, &str)] = &[
    ("csv", "text/csv"),
    ("gif", "image/gif"),
    ("html", "text/html"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("json", "application/json"),
    ("md", "text/markdown"),
    ("mp3", "audio/mpeg"),
    ("mp4", "video/mp4"),
    ("pdf", "application/pdf"),
    ("png", "image/png"),
    ("svg", "image/svg+xml"),
    ("txt", "text/plain"),
    ("wav", "audio/wav"),
    ("webp", "image/webp"),
    ("xml", "application/xml"),
];

impl Attachment {
    /// A file that is in memory.
    pub fn new(
        filename: impl Into<String>,
        media_type: impl Into<String>,
        bytes: impl Into<Bytes>,
    ) -> Self {
        Self {
            id: String::new(),
            filename: filename.into(),
            media_type: media_type.into(),
            bytes: bytes.into(),
        }
    }

    /// Reads a file of up to 32 MB. With no `media_type`, its extension must say.
    pub fn read(path: impl AsRef<Path>, media_type: Option<&str>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = read_bytes(path)?;
        let extension = path.extension().unwrap_or_default();
        let known = MEDIA_TYPES.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known));
        let filename = path.file_name().unwrap_or_default().to_string_lossy();
        let media_type =
            media_type.or(known.map(|(_, media_type)| *media_type)).ok_or_else(|| {
                Error::invalid(format!("the media type of {filename} is not plain from its name"))
                    .help(format!("name it, as in `--attach {filename}=image/png`"))
            })?;
        Ok(Self::new(filename, media_type, bytes))
    }

    /// Chooses its id.
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }
}
