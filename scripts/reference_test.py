"""Tests reference.py on a small header. `./run lint docs` starts this."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HEADER = """\
// A sample.
#pragma once
#if CONVGUARD_DETAIL_LANGUAGE_OK
namespace convguard {
namespace detail {
int secret_function();
}

/// A box.
class box {
 public:
  /// Opens it.
  /// Throws `usage_error`.
  [[nodiscard]] CONVGUARD_COLD int open(options o = {}) { return secret_body(); }
  int open(int times);
  int width = 0;  ///< In pixels,
                  /// or 0.

 private:
  int secret_member;
};

inline int box::open(int times) { return times; }

}  // namespace convguard

/// Checks a call.
#define CONVGUARD_TRY(...) secret_expansion(__VA_ARGS__)
#define CONVGUARD_DETAIL_secret 1
#endif
"""


class ReferenceTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.include = Path(folder.name)
        self.page = self.include / "reference.md"
        (self.include / "convguard").mkdir()

    def generate(self, header: str, *options: str) -> str:
        """Returns the script's complaints."""
        (self.include / "convguard/box.hpp").write_text(header, encoding="utf-8")
        script = Path(__file__).with_name("reference.py")
        command = [sys.executable, str(script), str(self.include), "--page", str(self.page), *options]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        self.assertEqual(done.returncode != 0, bool(done.stderr))
        return done.stderr

    def test_lists_what_is_public_and_nothing_else(self) -> None:
        self.assertEqual(self.generate(HEADER), "")
        page = self.page.read_text(encoding="utf-8")
        self.assertIn(
            "`int open(options o = {})`<br>`int open(int times)` | Opens it. **Throws** `usage", page
        )
        self.assertIn("| `int width = 0` | In pixels, or 0. |", page)
        self.assertIn("#define CONVGUARD_TRY(...)\n", page)
        self.assertNotIn("secret", page)

    def test_notices_a_stale_page(self) -> None:
        self.generate(HEADER)
        self.assertEqual(self.generate(HEADER, "--check"), "")
        self.assertIn("does not match", self.generate(HEADER.replace("A box", "A crate"), "--check"))

    def test_requires_comments(self) -> None:
        self.assertIn("class box has no", self.generate(HEADER.replace("/// A box", "// A box")))
        self.assertIn("CONVGUARD_TRY has no", self.generate(HEADER.replace("/// Checks a call.", "")))
        self.assertIn("box::shut has no", self.generate(HEADER.replace("int open(int", "int shut(int")))

    def test_refuses_what_it_cannot_parse(self) -> None:
        self.assertIn(
            "box.hpp:14: cannot parse", self.generate(HEADER.replace("CONVGUARD_COLD", "NEW MACROS"))
        )


if __name__ == "__main__":
    unittest.main()
