// HYBRIDLOG_SCOPE. While a thread is in a scope its ring shows no room, so that each call comes to
// the slow path, which appends the fields to the record's own. Nothing later knows of scopes.
//
// All of this is for the calling thread. Its scopes are kept apart from its ring, which it may not
// have yet, and which a forked child replaces.
#pragma once

#include <cstddef>

namespace hybridlog::core {

// As hybridlog_enter_scope() and hybridlog_leave_scope().
char* enter_scope(std::size_t size);
void leave_scope(char* fields);

// The room that append_scope_fields() needs; 0 outside any scope.
std::size_t scope_size();
// Appends to `size` bytes of encoded values the fields that they lack, and returns their new size.
std::size_t append_scope_fields(char* values, std::size_t size);

}  // namespace hybridlog::core
