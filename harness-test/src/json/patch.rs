//! JSON Patch (RFC 6902), in which an AG-UI server sends changes to the state that it shares.

use serde_json::Value;

/// `None` if any operation does not apply.
pub(crate) fn apply(mut document: Value, operations: &[Value]) -> Option<Value> {
    for operation in operations {
        let (path, from) = (operation["path"].as_str()?, operation["from"].as_str());
        let value = operation.get("value").cloned();
        match operation["op"].as_str()? {
            "add" => add(&mut document, path, value?)?,
            "remove" => drop(remove(&mut document, path)?),
            "replace" => *document.pointer_mut(path)? = value?,
            "move" => remove(&mut document, from?).and_then(|it| add(&mut document, path, it))?,
            "copy" => {
                document.pointer(from?).cloned().and_then(|it| add(&mut document, path, it))?;
            }
            "test" if document.pointer(path) == value.as_ref() => {}
            _ => return None,
        }
    }
    Some(document)
}

fn parent<'a>(document: &'a mut Value, path: &str) -> Option<(&'a mut Value, String)> {
    let (parent, key) = path.rsplit_once('/')?;
    Some((document.pointer_mut(parent)?, key.replace("~1", "/").replace("~0", "~")))
}

pub(super) fn add(document: &mut Value, path: &str, value: Value) -> Option<()> {
    if path.is_empty() {
        *document = value;
        return Some(());
    }
    match parent(document, path)? {
        (Value::Object(fields), key) => drop(fields.insert(key, value)),
        (Value::Array(items), key) if key == "-" => items.push(value),
        (Value::Array(items), key) => {
            items.insert(key.parse().ok().filter(|&at| at <= items.len())?, value);
        }
        _ => return None,
    }
    Some(())
}

pub(super) fn remove(document: &mut Value, path: &str) -> Option<Value> {
    match parent(document, path)? {
        (Value::Object(fields), key) => fields.remove(&key),
        (Value::Array(items), key) => {
            Some(items.remove(key.parse().ok().filter(|&at| at < items.len())?))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(json!({"op": "add", "path": "/a/-", "value": 2}), Some(json!({"a": [1, 2]})))]
    #[case(json!({"op": "add", "path": "/a/0", "value": null}), Some(json!({"a": [null, 1]})))]
    #[case(json!({"op": "add", "path": "/a/2", "value": 2}), None)]
    #[case(json!({"op": "remove", "path": "/a/0"}), Some(json!({"a": []})))]
    #[case(json!({"op": "remove", "path": "/a/1"}), None)]
    #[case(json!({"op": "replace", "path": "", "value": 0}), Some(json!(0)))]
    #[case(json!({"op": "move", "from": "/a", "path": "/b~1c"}), Some(json!({"b/c": [1]})))]
    #[case(json!({"op": "copy", "from": "/a/0", "path": "/b"}), Some(json!({"a": [1], "b": 1})))]
    #[case(json!({"op": "test", "path": "/a/0", "value": 2}), None)]
    fn an_operation_applies_or_fails(#[case] operation: Value, #[case] expected: Option<Value>) {
        assert_eq!(apply(json!({"a": [1]}), &[operation]), expected);
    }
}
