#include "fcoll/file_table.hpp"

#include "logstore/file/find_file.hpp"

namespace pmembb {
namespace {

OpenByName to_drain(RealFile::Writers writers) {
  return [writers](const std::string& path) { return RealFile::open_to_drain(path, writers); };
}

}  // namespace

std::shared_ptr<BufferedFile> FileTable::add(std::shared_ptr<RealFile> real) {
  const std::lock_guard lock(mutex_);
  const FileId id = real->id();
  auto place = items_.find(id);
  if (place == items_.end()) {
    auto counters = std::make_shared<Counters>();
    if (remember_counters_) counters = counters_.try_emplace(real->path(), counters).first->second;
    place =
        items_.emplace(id, Item{std::make_shared<BufferedFile>(pool_, std::move(real), counters, tell_home_)}).first;
  } else if (real->writable() && !place->second.file->real().writable()) {
    place->second.file->real().share_access(*real);
  }
  return place->second.file;
}

std::shared_ptr<BufferedFile> FileTable::add(const FileLog& log, const std::string& path) {
  if (auto known = find(log.id())) return known;
  auto real = find_file(path, log.id(), to_drain(writers_));
  return real ? add(std::move(real)) : nullptr;
}

std::shared_ptr<BufferedFile> FileTable::add_foreign(const FileId& id, const std::string& path) {
  for (const auto& file : files()) {
    if (file->real().is(id) && file->real().path() == path) return file;
  }
  std::unique_ptr<RealFile> real;
  failure_of([&] { real = RealFile::open_like(path, O_WRONLY, writers_, id.fingerprint()); });  // The quick way.
  if (!real || !real->is(id)) real = open_if_same(path, id, to_drain(writers_));
  return real ? add(std::move(real)) : nullptr;
}

std::shared_ptr<BufferedFile> FileTable::find(const FileId& id) const {
  const std::lock_guard lock(mutex_);
  const auto known = items_.find(id);
  return known == items_.end() ? nullptr : known->second.file;
}

void FileTable::discard(FileLog log, const std::string& path, BufferedFile::Notice notice) {
  if (const auto file = add(log, path)) return file->discard(log, notice);
  log.take_step(LogEvent::kLeave);
  log.take_step(LogEvent::kRemove);
}

void FileTable::remember(const Item& item) {
  const std::lock_guard lock(mutex_);
  Item& known = items_[item.file->real().id()];
  if (item.open_id != 0 || known.open_id == 0) known = item;
}

uint64_t FileTable::open_id_of(const BufferedFile& file) const {
  const std::lock_guard lock(mutex_);
  const auto place = items_.find(file.real().id());
  return place == items_.end() ? 0 : place->second.open_id;
}

std::optional<FileTable::Item> FileTable::opened_by(uint64_t open_id) const {
  const std::lock_guard lock(mutex_);
  const auto place = std::ranges::find(items_, open_id, [](const auto& known) { return known.second.open_id; });
  return place == items_.end() ? std::nullopt : std::optional(place->second);
}

std::vector<FileTable::Item> FileTable::items() const {
  const std::lock_guard lock(mutex_);
  std::vector<Item> items;
  items.reserve(items_.size());
  for (const auto& [id, item] : items_) items.push_back(item);
  return items;
}

std::vector<std::shared_ptr<BufferedFile>> FileTable::files() const {
  std::vector<std::shared_ptr<BufferedFile>> files;
  for (Item& item : items()) files.push_back(std::move(item.file));
  return files;
}

size_t FileTable::size() const {
  const std::lock_guard lock(mutex_);
  return items_.size();
}

void FileTable::review(const std::shared_ptr<BufferedFile>& file) {
  if (file->has_handles()) return;
  bool needed = false;
  // A closed file's bursts are this process's concern only if it has failed to drain them.
  for (const auto& log : {file->log(), file->failure() ? file->burst_log() : std::nullopt}) {
    if (!log) continue;
    if (log->is_member() || !file->abandoned()) {
      file->remove_if_unused(*log);
    } else if (const auto lock = DrainLock::try_take(*log, true)) {
      file->discard(*log);
    }
    needed = needed || log->live();
  }
  if (needed) return;
  const std::lock_guard lock(mutex_);
  const auto place = items_.find(file->real().id());
  // Only the table and the caller may know of it, or a handle that is being opened would be left with a stray.
  if (place == items_.end() || place->second.file != file || file.use_count() > 2) return;
  items_.erase(place);
  if (!remember_counters_) of_forgotten_files_.add(file->counters().take());
}

void FileTable::review_some() {
  for (size_t turn = std::min<size_t>(size(), 2); turn > 0; --turn) {
    std::shared_ptr<BufferedFile> file;
    {
      const std::lock_guard lock(mutex_);
      if (items_.empty()) return;
      const auto after = items_.upper_bound(last_reviewed_);
      const auto next = after == items_.end() ? items_.begin() : after;
      last_reviewed_ = next->first;
      file = next->second.file;
    }
    failure_of([&] { review(file); });  // Another file's trouble is reported when that file is drained.
  }
}

std::optional<std::pair<std::string, Figures>> FileTable::take_counts() {
  const std::lock_guard lock(mutex_);
  for (auto next = counters_.begin(); next != counters_.end();) {
    const bool forgotten = next->second.use_count() == 1;
    std::pair taken(next->first, next->second->take());
    next = forgotten ? counters_.erase(next) : std::next(next);
    if (taken.second != Figures{}) return taken;
  }
  for (const auto& [id, item] : items_) {
    if (!remember_counters_) of_forgotten_files_.add(item.file->counters().take());
  }
  const Figures rest = of_forgotten_files_.take();
  return rest != Figures{} ? std::optional(std::pair(std::string(), rest)) : std::nullopt;
}

void FileTable::add_counts(const std::string& path, const Figures& figures) {
  const std::lock_guard lock(mutex_);
  if (!remember_counters_ || path.empty()) return of_forgotten_files_.add(figures);
  counters_.try_emplace(path, std::make_shared<Counters>()).first->second->add(figures);
}

uint64_t FileTable::total(Counter counter) const {
  const std::lock_guard lock(mutex_);
  uint64_t sum = of_forgotten_files_[counter];
  for (const auto& [path, counters] : counters_) sum += (*counters)[counter];
  for (const auto& [id, item] : items_) sum += remember_counters_ ? 0 : item.file->counters()[counter];
  return sum;
}

std::map<std::string, std::shared_ptr<Counters>> FileTable::counters_by_path() const {
  const std::lock_guard lock(mutex_);
  return counters_;
}

}  // namespace pmembb
