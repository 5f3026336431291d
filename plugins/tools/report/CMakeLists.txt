tenon_shipped_plugin(report)
tenon_embed_files(report page_parts page.html page.css page.js)
