//! A person's message, as ACP's content blocks.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use url::Url;

use super::super::program::write_under;
use crate::app::{Attachment, UserMessage};
use crate::error::Result;

/// Each file goes in the richest form that the agent has `accepted`. All agents take a link.
pub(super) fn blocks(message: &UserMessage, accepted: &Value, home: &Path) -> Result<Vec<Value>> {
    let text = json!({ "type": "text", "text": message.text });
    let files = message.attachments.iter().enumerate().map(|(nth, file)| {
        let path = format!("attachments/{}-{}/{}", message.id, nth + 1, file.filename);
        // It is under HOME, since in the scratch folder it would pass for an effect.
        write_under(home, &path, &file.bytes)?;
        let uri = Url::from_file_path(home.join(path)).map_err(|()| "HOME is not absolute")?;
        Ok(block(file, accepted, uri.as_str()))
    });
    [Ok(text)].into_iter().chain(files).collect()
}

fn block(file: &Attachment, accepted: &Value, uri: &str) -> Value {
    let Attachment { filename, media_type, bytes, .. } = file;
    let base64 = || BASE64_STANDARD.encode(bytes);
    match media_type.split_once('/') {
        Some((kind @ ("image" | "audio"), _)) if accepted[kind] == true => {
            json!({ "type": kind, "mimeType": media_type, "data": base64() })
        }
        _ if accepted["embeddedContext"] == true => {
            let mut resource = json!({ "uri": uri, "mimeType": media_type });
            match str::from_utf8(bytes) {
                Ok(text) if media_type != "application/pdf" => resource["text"] = text.into(),
                _ => resource["blob"] = base64().into(),
            }
            json!({ "type": "resource", "resource": resource })
        }
        _ => json!({
            "type": "resource_link",
            "uri": uri,
            "name": filename,
            "mimeType": media_type,
            "size": bytes.len(),
        }),
    }
}
