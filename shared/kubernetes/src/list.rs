//! Reads a list item by item as it arrives, so that memory does not grow with the size of the answer.
//!
//! A list from the API server's cache cannot be paged, and one node's pods can come to a hundred megabytes.

use futures::{AsyncBufRead, AsyncBufReadExt};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use usher_core::ports::Page;

/// At least this much is read ahead. An item that is cut off at its end is decoded again.
const READ_AHEAD: usize = 256 << 10;

#[derive(Deserialize)]
struct ListMetadata {
    r#continue: Option<String>,
}

pub async fn read<T: DeserializeOwned, U>(
    body: impl AsyncBufRead + Unpin,
    convert: impl Fn(T) -> U,
) -> kube::Result<Page<U>> {
    let mut text = Text { body, buffer: Vec::new(), position: 0 };
    let (mut items, mut next) = (None, None);
    text.expect(b'{').await?;
    while !text.take(b'}').await? {
        let key: String = text.value().await?;
        text.expect(b':').await?;
        match key.as_str() {
            "metadata" => next = text.value::<ListMetadata>().await?.r#continue,
            "items" => items = Some(text.items(&convert).await?),
            _ => _ = text.value::<IgnoredAny>().await?,
        }
        text.take(b',').await?;
    }
    // A connection is used again only if its answer was read to the end.
    while text.fill().await? {}
    Ok(Page { items: items.ok_or_else(not_a_list)?, next })
}

fn not_a_list() -> kube::Error {
    kube::Error::SerdeError(serde_json::Error::custom("the answer is not a whole list"))
}

/// JSON text, of which only a window is in memory.
struct Text<R> {
    body: R,
    buffer: Vec<u8>,
    position: usize,
}

impl<R: AsyncBufRead + Unpin> Text<R> {
    async fn items<T: DeserializeOwned, U>(&mut self, convert: impl Fn(T) -> U) -> kube::Result<Vec<U>> {
        let mut items = Vec::new();
        if !self.take(b'[').await? {
            // The API server sends `null` for an empty list of metadata.
            return self.value::<()>().await.map(|()| items);
        }
        while !self.take(b']').await? {
            items.push(convert(self.value().await?));
            self.take(b',').await?;
        }
        Ok(items)
    }

    async fn value<T: DeserializeOwned>(&mut self) -> kube::Result<T> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(self.unread()).into_iter();
            let (decoded, length) = (values.next(), values.byte_offset());
            match decoded {
                Some(Ok(value)) => {
                    self.position += length;
                    return Ok(value);
                }
                _ if self.fill().await? => {}
                Some(Err(error)) => return Err(kube::Error::SerdeError(error)),
                None => return Err(not_a_list()),
            }
        }
    }

    /// Consumes the punctuation mark if it comes next, and says whether it did.
    async fn take(&mut self, mark: u8) -> kube::Result<bool> {
        loop {
            self.position = self.buffer.len() - self.unread().trim_ascii_start().len();
            if let Some(&next) = self.unread().first() {
                self.position += usize::from(next == mark);
                return Ok(next == mark);
            }
            if !self.fill().await? {
                return Err(not_a_list());
            }
        }
    }

    async fn expect(&mut self, mark: u8) -> kube::Result<()> {
        self.take(mark).await?.then_some(()).ok_or_else(not_a_list)
    }

    fn unread(&self) -> &[u8] {
        self.buffer.get(self.position..).unwrap_or_default()
    }

    /// Doubles what is unread, as far as the body goes. Returns whether there was any more.
    async fn fill(&mut self) -> kube::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.position));
        let before = self.buffer.len();
        while self.buffer.len() < READ_AHEAD.max(before * 2) {
            let chunk = self.body.fill_buf().await.map_err(|error| kube::Error::Service(error.into()))?;
            let length = chunk.len();
            if length == 0 {
                break;
            }
            self.buffer.extend_from_slice(chunk);
            self.body.consume_unpin(length);
        }
        Ok(self.buffer.len() > before)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::io::BufReader;
    use serde_json::{Value, json};

    use super::*;

    fn read_all(text: &str) -> kube::Result<Page<Value>> {
        read(BufReader::with_capacity(1000, text.as_bytes()), |item| item).now_or_never().unwrap()
    }

    #[test]
    fn items_of_any_size_are_read_whole_wherever_the_window_ends() {
        let sizes = (0..2000).map(|size| size % 700).chain([READ_AHEAD * 3, 1]);
        let items: Vec<Value> = sizes.map(|size| json!({"text": "é]}\"".repeat(size), "number": -1.5})).collect();
        let list = json!({"kind": "List", "metadata": {"continue": "more"}, "items": items});

        for text in [list.to_string(), format!("{list:#}\n")] {
            let page = read_all(&text).unwrap();
            assert!(page.items == items);
            assert_eq!(page.next.as_deref(), Some("more"));
        }
    }

    #[test]
    fn null_stands_for_no_items() {
        assert!(read_all(r#"{"items":null,"metadata":{}}"#).unwrap().items.is_empty());
    }

    #[test]
    fn an_answer_that_is_cut_short_or_no_list_is_not_an_empty_list() {
        let whole = r#"{"metadata":{},"items":[{"a":1},{"b":2}]}"#;
        let beginnings = (0..whole.len()).map(|length| &whole[..length]);
        for text in beginnings.chain(["{}", "<html>", r#"{"items":{}}"#]) {
            assert!(read_all(text).is_err(), "{text}");
        }
    }
}
