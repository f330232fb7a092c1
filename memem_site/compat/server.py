import sys

from memem_site.cli import main

if __name__ == "__main__":
    main(sys.argv[1:] or ["mcp"])  # with no flag, the original was the MCP server
