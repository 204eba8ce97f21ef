cargo harness model --call list_orders '{}'
cargo harness model --text "Here they are."
cargo harness send assistant "List my orders" --as globex
cargo harness call assistant list_orders --as acme
