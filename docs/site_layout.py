"""An MkDocs hook that lays the site out as the repository is, so that one link works in both."""

from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLISHED = "*.md", "LICENSE", "docs/*.md", "docs/*.svg", "examples/*.py"


def on_files(files, config):
    theme = [file for file in files if file.src_dir != config.docs_dir]
    ours = [
        File(str(path.relative_to(ROOT)), str(ROOT), config.site_dir, config.use_directory_urls)
        for pattern in PUBLISHED
        for path in ROOT.glob(pattern)
    ]
    return Files(theme + ours)
